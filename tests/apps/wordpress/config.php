<?php
// Stands for wp-config.php, and loads WordPress. SETTINGS has its constants, as JSON.

foreach (json_decode(file_get_contents(getenv('SETTINGS')), true) as $name => $value) {
    define($name, $value);
}
$table_prefix = TABLE_PREFIX;

// The site talks to nothing but MySQL and Redis.
define('DISABLE_WP_CRON', true);
require_once ABSPATH . 'wp-includes/plugin.php';
add_filter('pre_http_request', fn() => new WP_Error('offline', 'This site is offline.'));
add_filter('pre_wp_mail', fn() => true);

require ABSPATH . 'wp-settings.php';
