"""A site whose queries django-cachalot caches."""

import json
import os

from django.db import models
from django.http import HttpResponse
from django.urls import path

from . import configure, serve

configure(INSTALLED_APPS=["cachalot"], cache_options=json.loads(os.environ["CACHE_OPTIONS"]))


class Brand(models.Model):
    name = models.CharField(max_length=50)

    class Meta:
        app_label = "store"


class Product(models.Model):
    name = models.CharField(max_length=50)
    brand = models.ForeignKey(Brand, models.CASCADE)
    related = models.ManyToManyField("self", symmetrical=False)

    class Meta:
        app_label = "store"


QUERIES = {
    "brands": lambda: Brand.objects.values_list("name"),
    "products": lambda: Product.objects.values_list("name", "brand__name"),
    "related": lambda: Product.objects.filter(related=1).values_list("name"),
    "unused": lambda: Brand.objects.exclude(pk__in=Product.objects.values("brand")).values_list(
        "name"
    ),
}

urlpatterns = [path("<name>", lambda request, name: HttpResponse(repr(sorted(QUERIES[name]()))))]

serve()
