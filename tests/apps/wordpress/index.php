<?php
// Answers every request, as WordPress's own index.php does.

define('WP_USE_THEMES', true);
$_SERVER['PHP_SELF'] = $_SERVER['SCRIPT_NAME'] = '/index.php';
unset($_SERVER['PATH_INFO']);
require __DIR__ . '/config.php';
wp();
require ABSPATH . WPINC . '/template-loader.php';
