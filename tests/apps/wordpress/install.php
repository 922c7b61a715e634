<?php
// One step of the installation: site, network, more-sites, or content.

$step = $argv[1];
$_SERVER['HTTP_HOST'] = $_SERVER['SERVER_NAME'] = 'blog.test';
$_SERVER['REQUEST_URI'] = $argv[2] ?? '/';
$_SERVER['REMOTE_ADDR'] = '127.0.0.1';
if ($step === 'site') {
    define('WP_INSTALLING', true);
    define('WP_SITEURL', 'http://blog.test');
}
require __DIR__ . '/config.php';
require_once ABSPATH . 'wp-admin/includes/upgrade.php';

if ($step === 'site') {
    wp_install('Blog', 'admin', 'admin@blog.test', true, '', 'test');
    foreach (['ada', 'bob', 'eve'] as $login) {
        wp_insert_user(['user_login' => $login, 'user_email' => "$login@blog.test",
                        'user_pass' => 'test', 'role' => 'author']);
    }
} elseif ($step === 'network') {
    foreach ($wpdb->tables('ms_global') as $table => $name) {
        $wpdb->$table = $name;
    }
    install_network();
    populate_network(1, 'blog.test', 'admin@blog.test', 'Network');
} elseif ($step === 'more-sites') {
    foreach (array_slice($argv, 3) as $name) {
        $id = wpmu_create_blog('blog.test', "/$name/", ucfirst($name), 1, ['public' => 1]);
        add_site_meta($id, 'plan', 'free');
        foreach ([2, 3, 4] as $user) {
            add_user_to_blog($id, $user, 'author');
        }
    }
} else {
    require __DIR__ . '/content.php';
}
