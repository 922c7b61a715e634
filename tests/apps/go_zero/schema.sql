CREATE TABLE user (
    id BIGINT NOT NULL,
    mobile VARCHAR(20) NOT NULL,
    name VARCHAR(50) NOT NULL,
    PRIMARY KEY (id),
    UNIQUE KEY mobile (mobile)
);
CREATE TABLE order_item (
    id BIGINT NOT NULL,
    order_id BIGINT NOT NULL,
    product_id BIGINT NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (id),
    UNIQUE KEY line (order_id, product_id)
);
