"""WordPress with the drop-in of the Redis Object Cache plugin, and the theme in wordpress/."""

import json
import os
import subprocess
from pathlib import Path

from application import Application
from stack import UnavailableError
from stack.downloads import debian, program

SOURCES = Path(__file__).with_name("wordpress")
PAGES = """
    ?lookups - first/ second/ former/ about/team/ category/news/ tag/red/ author/ada/ 2020/03/
    ?s=text feed/ comments/feed/ wp-json/wp/v2/posts?_embed wp-sitemap-posts-post-1.xml
"""


def find_core():
    named = os.environ.get("WORDPRESS")
    return Path(named).resolve() if named else debian("wordpress") / "usr/share/wordpress"


def find_drop_in():
    named = os.environ.get("WORDPRESS_DROP_IN")
    if not named:
        raise UnavailableError(
            "WORDPRESS_DROP_IN does not name the Redis plugin's object-cache.php"
        )
    return Path(named).resolve(strict=True)


class WordPress(Application):
    """In a new database `wordpress`, which `mysql` uses. With a `site`, it is a network of three,
    and the content is that site's."""

    def __init__(self, mysql, redis, site=None, table_prefix="wp_", key_prefix=""):
        drop_in, core = find_drop_in(), find_core()
        super().__init__("wordpress")
        content = self.directory / "content"
        (content / "themes").mkdir(parents=True)
        (content / "themes/plain").symlink_to(SOURCES / "theme")
        self.constants = {
            "ABSPATH": f"{core}/",
            "WP_CONTENT_DIR": str(content),
            "WP_DEFAULT_THEME": "plain",
            "DB_HOST": f"localhost:{mysql.socket}",
            "DB_NAME": "wordpress",
            "DB_USER": "root",
            "DB_PASSWORD": "",
            "DB_CHARSET": "utf8mb4",
            "DB_COLLATE": "",
            "TABLE_PREFIX": table_prefix,
            "WP_REDIS_HOST": redis.host,
            "WP_REDIS_PORT": redis.port,
            "WP_REDIS_PREFIX": key_prefix,
            "WP_REDIS_READ_TIMEOUT": 60,
            "WP_REDIS_TIMEOUT": 60,
        }
        self.environment["SETTINGS"] = str(self.directory / "settings.json")
        self.home = "/two/" if site == 2 else "/"
        self.pages = [self.home + page.strip("-") for page in PAGES.split()]
        self.tables = table_prefix + ("2_" if site == 2 else "")

        mysql.sql("CREATE DATABASE wordpress", "USE wordpress", "SET sql_mode = ''")
        self.install("site")
        if site:
            self.install("network")
            self.constants["MULTISITE"] = True
            self.constants["SUBDOMAIN_INSTALL"] = False
            self.install("more-sites", "/", "two", "three")
            self.pages.append("/three/")
        self.install("content", self.home)
        (content / "object-cache.php").symlink_to(drop_in)
        options = ["-d", "opcache.enable_cli=1", "-d", "display_errors=1"]
        self.command = [program("php"), *options, "-q", "-S", self.address, SOURCES / "index.php"]

    def install(self, *step):
        Path(self.environment["SETTINGS"]).write_text(json.dumps(self.constants))
        command = [program("php"), SOURCES / "install.php", *step]
        subprocess.run(command, env=os.environ | self.environment, check=True, timeout=300)

    def use_block_theme(self, name="twentytwentythree"):
        theme = debian(f"wordpress-theme-{name}") / "usr/share/wordpress/wp-content/themes" / name
        Path(self.constants["WP_CONTENT_DIR"], "themes", name).symlink_to(theme)
        self.install("block-theme", self.home, name)
        self.pages = [self.home + page for page in ("", "first/", "about/team/", "tag/red/")]

    def get(self, path, headers=None):
        status, body = super().get(path, {"Host": "blog.test"})
        return status, body.replace('},{"', '},\n{"')
