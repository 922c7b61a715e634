<?php
// One step of the installation: site, network, more-sites, content, or block-theme.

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
} elseif ($step === 'block-theme') {
    switch_theme($argv[3]);
    kses_remove_filters();
    $styles = ['version' => 2, 'isGlobalStylesUserThemeJSON' => true,
               'styles' => ['color' => ['background' => '#111111']]];
    foreach ([['wp_global_styles', "wp-global-styles-$argv[3]", json_encode($styles)],
              ['wp_template', 'page', '<!-- wp:template-part {"slug":"header"} /--><!-- wp:post-title /-->'],
              ['wp_template_part', 'header', '<!-- wp:navigation {"ref":204} /--><!-- wp:block {"ref":205} /-->'],
              ['wp_navigation', 'menu', '<!-- wp:navigation-link {"label":"Shop","url":"/shop"} /-->'],
              ['wp_block', 'notice', '<!-- wp:paragraph --><p>Open</p><!-- /wp:paragraph -->'],
             ] as $number => [$type, $name, $content]) {
        $id = wp_insert_post(['import_id' => 201 + $number, 'post_type' => $type, 'post_name' => $name,
                              'post_content' => $content, 'post_status' => 'publish']);
        wp_set_object_terms($id, $argv[3], 'wp_theme');
    }
} else {
    require __DIR__ . '/content.php';
}
