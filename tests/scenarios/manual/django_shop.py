"""An ordinary Django site that caches in three ways, and knows nothing of cachetail.

Usage: django_shop.py PORT MYSQL_SOCKET REDIS_URL
"""

import sys

import django
import pymysql
from django.conf import settings
from django.core.cache import cache
from django.core.management import call_command
from django.db import connection, models
from django.http import HttpResponse
from django.template import Context, Template
from django.urls import path
from django.utils.functional import SimpleLazyObject
from django.views.decorators.cache import cache_page

port, mysql_socket, redis_url = sys.argv[1:]
pymysql.install_as_MySQLdb()
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.mysql",
            "HOST": mysql_socket,
            "NAME": "shop",
            "USER": "root",
        }
    },
    CACHES={
        "default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": redis_url}
    },
)
django.setup()

CARD = Template("{% load cache %}{% cache 3600 card pk %}{{ product.name }}{% endcache %}")


class Product(models.Model):
    name = models.CharField(max_length=50)

    class Meta:
        app_label = "store"


def product(request, pk):
    name = cache.get_or_set(f"product:{pk}", lambda: Product.objects.get(pk=pk).name, 3600)
    return HttpResponse(name)


def card(request, pk):
    found = SimpleLazyObject(lambda: Product.objects.get(pk=pk))
    return HttpResponse(CARD.render(Context({"pk": pk, "product": found})))


@cache_page(3600, key_prefix="catalog")
def catalog(request):
    return HttpResponse(", ".join(Product.objects.order_by("pk").values_list("name", flat=True)))


urlpatterns = [
    path("product/<int:pk>", product),
    path("card/<int:pk>", card),
    path("catalog", catalog),
]

with connection.schema_editor() as editor:
    editor.create_model(Product)
call_command("runserver", f"127.0.0.1:{port}", use_reloader=False)
