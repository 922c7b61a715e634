"""A site that uses Django's own cache in three ways."""

from django.core.cache import cache
from django.db import models
from django.http import HttpResponse
from django.template import Context, Template
from django.urls import path
from django.utils.functional import SimpleLazyObject
from django.views.decorators.cache import cache_page

from . import configure, serve

configure()

CARD = Template("{% load cache %}{% cache 3600 card pk %}{{ product.name }}{% endcache %}")


class Product(models.Model):
    name = models.CharField(max_length=50)

    class Meta:
        app_label = "store"


def find(pk):
    return Product.objects.filter(pk=pk).first() or Product(name="No such product")


def product(request, pk):
    return HttpResponse(cache.get_or_set(f"product:{pk}", lambda: find(pk).name, 3600))


def card(request, pk):
    found = SimpleLazyObject(lambda: find(pk))
    return HttpResponse(CARD.render(Context({"pk": pk, "product": found})))


@cache_page(3600, key_prefix="catalog")
def catalog(request):
    return HttpResponse(", ".join(Product.objects.order_by("pk").values_list("name", flat=True)))


urlpatterns = [
    path("product/<int:pk>", product),
    path("card/<int:pk>", card),
    path("catalog", catalog),
]

serve()
