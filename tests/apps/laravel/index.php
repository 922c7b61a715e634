<?php
// A Laravel application in one file, with the cache settings of a new one.

use Illuminate\Database\Eloquent\Model;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\{Cache, DB, Facade, Route};

require 'Illuminate/autoload.php';

$app = new Illuminate\Foundation\Application(getcwd());
$app->instance('config', new Illuminate\Config\Repository([
    'cache' => [
        'default' => 'redis',
        'prefix' => 'laravel_cache',
        'stores' => ['redis' => ['driver' => 'redis', 'connection' => 'cache']],
    ],
    'database' => [
        'default' => 'mysql',
        'connections' => ['mysql' => ['driver' => 'mysql', 'unix_socket' => getenv('MYSQL_SOCKET'),
                                      'database' => 'shop', 'username' => 'root', 'password' => '']],
        'redis' => [
            'options' => ['prefix' => 'laravel_database_'],
            'cache' => ['host' => '127.0.0.1', 'port' => getenv('REDIS_PORT'), 'database' => 1],
        ],
    ],
]));
Facade::setFacadeApplication($app);
$app->register(Illuminate\Database\DatabaseServiceProvider::class);
$app->register(Illuminate\Redis\RedisServiceProvider::class);
$app->register(Illuminate\Cache\CacheServiceProvider::class);
$app->boot();

class User extends Model
{
}

Route::get('users/{id}', fn($id) => Cache::remember("users.$id", 3600, fn() => User::findOrNew($id)));
Route::get('settings', fn() => Cache::rememberForever('settings', fn() => DB::table('settings')->get()));

$app['router']->dispatch($app->instance('request', Request::capture()))->send();
