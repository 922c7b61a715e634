<?php

use Illuminate\Cache\{RedisStore, RedisTagSet, Repository};
use Illuminate\Redis\RedisManager;

require 'Illuminate/autoload.php';

// Debian 12 has Laravel 8. This may name a checkout of illuminate/cache 10, which works on top of it.
if ($checkout = getenv('CACHETAIL_LARAVEL_CACHE')) {
    spl_autoload_register(function (string $class) use ($checkout) {
        if (preg_match('/^Illuminate\\\\Cache\\\\(.*)/', $class, $match)) {
            require "$checkout/" . strtr($match[1], '\\', '/') . '.php';
        }
    }, prepend: true);
}

function has_sets(): bool
{
    return class_exists(RedisTagSet::class);
}

function repository(): Repository
{
    $server = ['host' => '127.0.0.1', 'port' => (int) getenv('REDIS_PORT')];
    $redis = new RedisManager(null, 'phpredis', ['options' => ['prefix' => 'shop-'], 'default' => $server]);
    $store = new RedisStore($redis, 'cache');
    // Up to version 10 it adds the colon itself.
    return new Repository($store->getPrefix() === 'cache:' ? $store : new RedisStore($redis, 'cache:'));
}

function remember(string $key, array $tags, callable $load): string
{
    return repository()->tags($tags)->remember($key, 3600, $load);
}

function invalidate(array $tags): void
{
    repository()->tags($tags)->flush();
}
