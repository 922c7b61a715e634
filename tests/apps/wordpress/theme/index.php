<?php

echo wp_get_document_title(), "\n", get_bloginfo('description'), "\n";
body_class();
wp_custom_css_cb();
wp_nav_menu(['menu' => 'top']);
the_archive_description();

while (have_posts()) {
    the_post();
    post_class();
    echo "\n", get_permalink(), ' ', get_the_title(), ' ', get_the_date(), ' ', get_the_author(), "\n";
    the_post_thumbnail();
    the_content();
    the_category();
    the_tags();
    comments_number();
    if (is_singular()) {
        the_post_navigation(['in_same_term' => true]);
        comments_template();
    }
}

if (is_home()) {
    wp_list_pages();
    wp_list_categories(['show_count' => true, 'pad_counts' => true]);
    wp_tag_cloud();
    wp_list_authors(['optioncount' => true]);
    wp_list_bookmarks();
    wp_get_archives(['show_post_count' => true]);
    the_widget('WP_Widget_Recent_Comments');
}
