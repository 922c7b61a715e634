<?php
// Calls each function of core that reads the cache, as plugins do, also for what does not exist yet.

function show($function, ...$arguments) {
    $name = is_string($function) ? $function : 'method';
    // The drop-in gives numbers back as texts.
    echo $name, json_encode($arguments), ' ', json_encode($function(...$arguments), JSON_NUMERIC_CHECK), "\n";
}

// For what is cached as an object of either of two classes.
function sorted($object) {
    $members = (array) $object;
    ksort($members);
    return $members;
}

foreach ([...range(101, 108), 201, 202] as $id) {
    show('get_post', $id);
    show('get_post_meta', $id);
    foreach (['category', 'post_tag', 'genre', 'post_format'] as $taxonomy) {
        show('get_the_terms', $id, $taxonomy);
    }
}
foreach ([...range(101, 110), 201] as $id) {
    show('get_term', $id);
    show('get_term_meta', $id);
}
foreach ([...range(101, 104), 201] as $id) {
    show('get_comment', $id);
    show('get_comment_meta', $id);
}
foreach ([101, 102, 201] as $id) {
    show(fn($id) => @get_bookmark($id), $id);
}
foreach ([2, 3, 4, 201] as $id) {
    show('get_userdata', $id);
    show('get_user_meta', $id);
    show('count_user_posts', $id);
}
foreach (['ada', 'bob', 'eve', 'new'] as $name) {
    show('username_exists', $name);
    show('email_exists', "$name@blog.test");
    show(fn($slug) => get_user_by('slug', $slug)->ID ?? 0, $name);
}
foreach (['shop:colour', 'banner', 'extra'] as $name) {
    show('get_option', $name);
}
foreach (['server', 'blog', 'gmt'] as $zone) {
    show('get_lastcommentmodified', $zone);
    foreach (['any', 'page'] as $type) {
        show('get_lastpostdate', $zone, $type);
        show('get_lastpostmodified', $zone, $type);
    }
}

show(fn($query) => (new WP_Query($query))->posts, ['post_type' => 'page', 'fields' => 'id=>parent']);
show('get_posts', ['meta_key' => 'mood', 'meta_value' => 'calm', 'fields' => 'ids']);
show('get_posts', ['post_type' => 'book', 'genre' => 'poetry', 'fields' => 'ids']);
show(fn() => array_sum(get_all_page_ids()));  // they have no order
show('url_to_postid', home_url('/about/team/'));
show('get_objects_in_term', 105, 'post_tag');
show('get_term_children', 101, 'category');
show('get_terms', ['taxonomy' => 'category', 'child_of' => 101, 'hide_empty' => false, 'fields' => 'ids']);
show('get_terms', ['taxonomy' => 'category', 'meta_key' => 'colour', 'meta_value' => 'green', 'fields' => 'ids']);
show('get_comments', ['meta_key' => 'stars', 'meta_value' => 1, 'fields' => 'ids']);
foreach (['post_status' => 'publish', 'post_type' => 'post', 'post_author' => 2, 'post_parent' => 105,
          'post_name' => 'second'] as $column => $value) {
    show('get_comments', [$column => $value, 'fields' => 'ids']);
}
show('get_users', ['role' => 'author', 'fields' => 'user_login']);
show('get_users', ['has_published_posts' => true, 'fields' => 'ID']);
show('get_bookmarks', ['category_name' => 'Work']);
show('is_multi_author');
show(fn() => $GLOBALS['wp_embed']->find_oembed_post_id(md5('embed')));
require_once ABSPATH . WPINC . '/class-wp-customize-manager.php';
show(fn() => (new WP_Customize_Manager())->find_changeset_post_id(CHANGESET));
$GLOBALS['m'] = '202003';
show('get_calendar');

if (is_multisite()) {
    foreach (range(1, 4) as $id) {
        show(fn($id) => sorted(get_blog_details($id, false)), $id);
        show('get_blog_details', $id);
        show(fn($id) => [get_site($id), get_site($id)?->blogname], $id);
        show('get_site_meta', $id);
    }
    foreach (['/two/', '/three/', '/four/', '/moved/'] as $path) {
        show(fn($path) => max(0, get_blog_id_from_url('blog.test', $path)), $path);
        show('get_blog_details', ['domain' => 'blog.test', 'path' => $path]);
    }
    show('get_sites', ['public' => 1, 'fields' => 'ids']);
    show('get_sites', ['meta_key' => 'plan', 'meta_value' => 'free', 'fields' => 'ids']);
    show('get_blogs_of_user', 2);
    show('get_networks');
    show('get_network');
    show('get_network', 2);
    show('get_site_option', 'site_name');
    show('get_site_option', 'shop:plan');
}
