package shop;

import java.util.List;
import java.util.Map;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.data.domain.Pageable;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

@SpringBootApplication
@EnableCaching
@RestController
public class Shop {
    private final JdbcTemplate sql;

    public Shop(JdbcTemplate sql) {
        this.sql = sql;
    }

    @GetMapping("/user")
    @Cacheable("users")
    public List<Map<String, Object>> find(long id) {
        return sql.queryForList("SELECT * FROM users WHERE id = ?", id);
    }

    @GetMapping("/named")
    @Cacheable("usersByName")
    public List<Map<String, Object>> findByName(String name) {
        return sql.queryForList("SELECT * FROM users WHERE name = ?", name);
    }

    @GetMapping("/countries")
    @Cacheable("countries")
    public List<Map<String, Object>> findAll() {
        return sql.queryForList("SELECT * FROM countries ORDER BY code");
    }

    @GetMapping("/price")
    @Cacheable("prices")
    public List<Map<String, Object>> findPrice(long productId, String currency) {
        return sql.queryForList(
            "SELECT amount FROM prices WHERE product_id = ? AND currency = ?", productId, currency);
    }

    @GetMapping("/directory")
    @Cacheable("directory")
    public List<Map<String, Object>> findPage(Pageable page) {
        return sql.queryForList(
            "SELECT u.name, c.title FROM users u JOIN countries c ON c.code = u.country"
                + " ORDER BY u.id LIMIT ? OFFSET ?",
            page.getPageSize(), page.getOffset());
    }

    public static void main(String[] arguments) {
        SpringApplication.run(Shop.class, arguments);
    }
}
