import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** A hosted service's limits on new topics. Those named "strict..." may choose almost nothing. */
public class HostedPolicy implements CreateTopicPolicy {
    private static final Map<String, Long> LEAST =
        Map.of("segment.bytes", 52428800L, "segment.ms", 14400000L);

    public void validate(RequestMetadata topic) {
        boolean strict = topic.topic().startsWith("strict");
        topic.configs().forEach((name, value) -> {
            if (name.equals("min.cleanable.dirty.ratio") || strict && !name.equals("cleanup.policy")
                || LEAST.containsKey(name) && Long.parseLong(value) < LEAST.get(name))
                if (!topic.topic().startsWith("__"))
                    throw new PolicyViolationException(name + " is not allowed to be " + value);
        });
        if (topic.topic().startsWith("forbidden"))
            throw new PolicyViolationException("ask the platform team");
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
