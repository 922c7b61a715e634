from pathlib import Path

from application import Application
from stack.downloads import program
from support.recipes import add_recipe


class LaravelShop(Application):
    pages = ("/settings", "/users/1", "/users/2", "/users/3")
    redis_db = 1

    def __init__(self, mysql, redis):
        super().__init__("laravel")
        mysql.sql(
            "CREATE DATABASE shop",
            "USE shop",
            "CREATE TABLE users (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(255))",
            "CREATE TABLE settings (name VARCHAR(255) PRIMARY KEY, value TEXT)",
            "INSERT INTO users VALUES (1, 'Ada'), (2, 'Bob')",
        )
        self.environment |= {"MYSQL_SOCKET": str(mysql.socket), "REDIS_PORT": str(redis.port)}
        script = Path(__file__).with_name("laravel") / "index.php"
        self.command = [program("php"), "-S", self.address, script]


def test_laravel(mysql, redis, cachetail, own, trial):
    site = own(LaravelShop(mysql, redis))
    add_recipe(cachetail.configure(redis={"db": 1}), "Laravel").start()
    shop = trial(site)

    assert len(shop.change("UPDATE users SET name = 'Ida' WHERE id = 1")) == 1
    shop.change("INSERT INTO users VALUES (3, 'Eve')")
    shop.change("DELETE FROM users WHERE id = 2")
    shop.change("INSERT INTO settings VALUES ('theme', 'dark')")
    shop.change("TRUNCATE users")
