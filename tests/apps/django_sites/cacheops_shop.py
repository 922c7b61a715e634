"""A site whose queries django-cacheops caches. MODE may be "insideout"."""

import os
import sys

from django.apps import AppConfig
from django.db import models
from django.http import HttpResponse
from django.urls import path

from . import configure, serve


class Store(AppConfig):
    name, label = "django_sites", "store"


configure(
    INSTALLED_APPS=["cacheops", "__main__.Store"],
    CACHEOPS_INSIDEOUT=os.environ.get("MODE") == "insideout",
    CACHEOPS_REDIS=sys.argv[3],
    CACHEOPS={"store.*": {"ops": "all", "timeout": 3600}},
)


class Brand(models.Model):
    name = models.CharField(max_length=50)

    class Meta:
        app_label = "store"


class Product(models.Model):
    name = models.CharField(max_length=50)
    brand = models.ForeignKey(Brand, models.CASCADE, null=True)
    active = models.BooleanField()

    class Meta:
        app_label = "store"


def names(**conditions):
    products = Product.objects.filter(**conditions).order_by("pk")
    return HttpResponse(", ".join(product.name for product in products))


def save(request, pk, name):
    product = Product.objects.nocache().get(pk=pk)
    product.name = name
    product.save()
    return HttpResponse()


urlpatterns = [
    path("catalog", lambda request: names()),
    path("count", lambda request: HttpResponse(Product.objects.count())),
    path("product/<int:pk>", lambda request, pk: names(pk=pk)),
    path("brand/<int:pk>", lambda request, pk: names(brand=pk)),
    path("brand/<int:pk>/active", lambda request, pk: names(brand=pk, active=True)),
    path("unbranded", lambda request: names(brand=None)),
    path("named/<name>", lambda request, name: names(brand__name=name)),
    path("save/<int:pk>/<name>", save),
]

serve()
