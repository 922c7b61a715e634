-- The small shop that `make demo` runs on.
CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;

CREATE TABLE users (
    id INT PRIMARY KEY,
    name VARCHAR(100) NOT NULL,
    email VARCHAR(200) NOT NULL UNIQUE
);

CREATE TABLE products (
    id INT PRIMARY KEY,
    category_id INT NOT NULL,
    name VARCHAR(100) NOT NULL,
    price DECIMAL(8, 2) NOT NULL
);

CREATE TABLE orders (
    id INT PRIMARY KEY,
    user_id INT NOT NULL,
    product_id INT NOT NULL,
    status ENUM('open', 'paid', 'shipped') NOT NULL,
    note VARCHAR(200),
    KEY (product_id)
);

INSERT INTO users VALUES (1, 'Ada', 'Ada@example.com'), (2, 'Ben', 'ben@example.com');
INSERT INTO products VALUES (7, 3, 'Kettle', 29.00), (8, 1, 'Teapot', 18.50), (9, 2, 'Lamp', 45.00);
INSERT INTO orders VALUES (100, 1, 7, 'open', NULL), (101, 2, 9, 'paid', NULL);
