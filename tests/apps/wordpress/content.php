<?php
// A site's content. Its ids start at 101, past what WordPress installs.

foreach (['posts', 'comments', 'terms', 'term_taxonomy', 'links'] as $table) {
    $wpdb->query("ALTER TABLE {$wpdb->$table} AUTO_INCREMENT = 101");
}
$wp_rewrite->set_permalink_structure('/%postname%/');
create_initial_taxonomies();
flush_rewrite_rules(false);
$wpdb->query("UPDATE $wpdb->posts SET post_date = '2019-01-01', post_date_gmt = '2019-01-01',
              post_modified = '2019-01-01', post_modified_gmt = '2019-01-01'");
$wpdb->query("UPDATE $wpdb->comments SET comment_date = '2019-01-01', comment_date_gmt = '2019-01-01'");

foreach ([['News', 'category', 0], ['Local', 'category', 101], ['Sport', 'category', 0],  // 101-103
          ['Blue', 'post_tag', 0], ['Red', 'post_tag', 0], ['Poetry', 'genre', 0],        // 104-106
          ['Friends', 'link_category', 0], ['Work', 'link_category', 0],                  // 107-108
          ['Top', 'nav_menu', 0]] as [$name, $taxonomy, $parent]) {                       // 109
    wp_insert_term($name, $taxonomy, ['parent' => $parent]);
}
add_term_meta(101, 'colour', 'green');

foreach ([
    ['post_title' => 'First', 'post_category' => [101, 103], 'tags_input' => ['Blue', 'Red'],
     'meta_input' => ['mood' => 'calm', '_wp_old_slug' => 'former', '_thumbnail_id' => 108]],
    ['post_title' => 'Second', 'post_category' => [102], 'tags_input' => ['Red']],
    ['post_title' => 'Third', 'post_category' => [103], 'post_author' => 3],
    ['post_title' => 'Draft', 'post_status' => 'draft', 'post_name' => 'draft'],
    ['post_title' => 'About', 'post_type' => 'page'],                        // 105
    ['post_title' => 'Team', 'post_type' => 'page', 'post_parent' => 105],
    ['post_title' => 'Odes', 'post_type' => 'book'],                         // 107
    ['post_title' => 'Photo', 'post_type' => 'attachment', 'post_status' => 'inherit',
     'post_parent' => 101, 'post_mime_type' => 'image/png', 'guid' => 'http://blog.test/photo.png',
     'meta_input' => ['_wp_attached_file' => 'photo.png']],
    ['post_type' => 'oembed_cache', 'post_name' => md5('embed')],            // 109
    ['post_type' => 'customize_changeset', 'post_status' => 'draft', 'post_name' => CHANGESET,
     'post_content' => '{}'],
    ['post_type' => 'custom_css', 'post_name' => 'plain', 'post_content' => 'a { color: red }'],
] as $number => $post) {
    wp_insert_post($post + ['post_status' => 'publish', 'post_author' => 2, 'post_content' => 'Text',
                            'post_date' => sprintf('2020-03-%02d 12:00:00', $number + 1)]);
}
wp_set_object_terms(107, 106, 'genre');
set_post_format(102, 'aside');  // term 110

foreach ([['post_type', 'page', 105], ['taxonomy', 'category', 101]] as [$type, $object, $id]) {
    wp_update_nav_menu_item(109, 0, ['menu-item-type' => $type, 'menu-item-object' => $object,
                                     'menu-item-object-id' => $id, 'menu-item-status' => 'publish']);
}

foreach ([[101, 0, 1], [101, 101, 1], [101, 0, 0], [102, 0, 1]] as $number => [$post, $parent, $approved]) {
    wp_insert_comment(['comment_post_ID' => $post, 'comment_parent' => $parent,
                       'comment_approved' => $approved, 'comment_author' => 'Reader',
                       'comment_content' => "Comment $number", 'comment_meta' => ['stars' => $number],
                       'comment_date' => sprintf('2020-04-%02d 12:00:00', $number + 1)]);
}

foreach (['Atlas' => [107, 108], 'Beacon' => [107]] as $name => $categories) {
    wp_insert_link(['link_name' => $name, 'link_url' => "http://$name.test/", 'link_category' => $categories]);
}

add_option('shop:colour', 'red', '', false);
add_option('banner', 'Sale');
update_option('show_avatars', 0);  // their hosts are random
