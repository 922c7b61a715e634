<?php

const CHANGESET = '11111111-1111-4111-8111-111111111111';

add_theme_support('post-formats', ['aside']);
add_theme_support('post-thumbnails');
add_action('init', function () {
    register_post_type('book', ['public' => true, 'show_in_rest' => true]);
    register_taxonomy('genre', 'book', ['public' => true, 'show_in_rest' => true]);
});
add_filter('template_include', fn($usual) => isset($_GET['lookups']) ? __DIR__ . '/lookups.php' : $usual);
