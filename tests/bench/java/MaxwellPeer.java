import com.zendesk.maxwell.Maxwell;
import com.zendesk.maxwell.MaxwellConfig;
import java.util.ArrayList;
import java.util.List;

public class MaxwellPeer extends Peer {
    @Override
    AutoCloseable publish(String run, String topic) throws Exception {
        List<String> options = new ArrayList<>(List.of("--kafka_topic=" + topic, "--client_id=" + run));
        group("maxwell.").forEach((name, value) -> options.add("--" + name + "=" + value));
        var config = new MaxwellConfig(options.toArray(new String[0]));
        config.kafkaProperties.putAll(group("producer."));
        var maxwell = new Maxwell(config);
        new Thread(maxwell).start();
        return maxwell::terminate;
    }

    public static void main(String[] arguments) throws Exception {
        new MaxwellPeer().run();
    }
}
