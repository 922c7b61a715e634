<?php
// A shop that tags what it caches. FRAMEWORK names the file beside this one that does the caching.

require __DIR__ . '/' . getenv('FRAMEWORK') . '.php';

$database = new mysqli('localhost', 'root', '', 'shop', 0, getenv('MYSQL_SOCKET'));
$names = fn(string $condition) => implode(', ', array_column(
    $database->query("SELECT name FROM products WHERE $condition ORDER BY id")->fetch_all(), 0));
[, $page, $id, $name] = explode('/', $_SERVER['REQUEST_URI']) + [2 => 0, 3 => ''];
$id = (int) $id;

if ($page === 'save') {
    $database->prepare('UPDATE products SET name = ? WHERE id = ?')->execute([$name, $id]);
    invalidate(["product.$id", 'products']);
} else {
    echo match ($page) {
        'layout' => has_sets() ? 'sets' : 'stamps',
        'catalog' => remember('catalog', ['products'], fn() => $names('TRUE')),
        'product' => remember("product.$id", ["product.$id"], fn() => $names("id = $id")),
        'pair' => remember("pair.$id", ["product.$id", 'product.' . ($id + 1)], fn() => $names("id IN ($id, $id + 1)")),
    };
}
