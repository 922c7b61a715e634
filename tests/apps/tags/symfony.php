<?php

use Symfony\Component\Cache\Adapter\{RedisAdapter, RedisTagAwareAdapter, TagAwareAdapter};

require 'Symfony/Component/Cache/autoload.php';

function has_sets(): bool
{
    return getenv('ADAPTER') === 'RedisTagAwareAdapter';
}

function pool()
{
    $redis = new Redis();
    $redis->connect('127.0.0.1', (int) getenv('REDIS_PORT'));
    return has_sets() ? new RedisTagAwareAdapter($redis, 'shop') : new TagAwareAdapter(new RedisAdapter($redis, 'shop'));
}

function remember(string $key, array $tags, callable $load): string
{
    return pool()->get($key, function ($item) use ($tags, $load) {
        $item->tag($tags);
        return $load();
    });
}

function invalidate(array $tags): void
{
    pool()->invalidateTags($tags);
}
