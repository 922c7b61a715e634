"""Ordinary Django sites, which know nothing of cachetail. Each is a module of this package."""

import sys

import django
import pymysql
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection


def configure(cache_options=(), **more):
    """Call it before defining models. The arguments are PORT MYSQL_SOCKET REDIS_URL."""
    _, mysql_socket, redis_url = sys.argv[1:]
    pymysql.install_as_MySQLdb()
    database = {"ENGINE": "django.db.backends.mysql", "HOST": mysql_socket, "USER": "root"}
    cache = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": redis_url}
    defaults = {
        "ALLOWED_HOSTS": ["127.0.0.1"],
        "ROOT_URLCONF": "__main__",
        "SECRET_KEY": "test",
        "TEMPLATES": [{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
        "DATABASES": {"default": database | {"NAME": "shop"}},
        "CACHES": {"default": cache | dict(cache_options)},
    }
    settings.configure(**defaults | more)
    django.setup()


def serve():
    """Creates the tables of the models whose `app_label` is "store", and serves `urlpatterns`."""
    with connection.schema_editor() as editor:
        for model in apps.all_models["store"].values():
            if not model._meta.auto_created:
                editor.create_model(model)
    call_command("runserver", f"127.0.0.1:{sys.argv[1]}", use_reloader=False, skip_checks=True)
