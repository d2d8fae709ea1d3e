import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;

/** Drives the Java client by the line protocol of process_test.go. */
public class Driver {
    record Member(KafkaConsumer<String, String> consumer, Thread thread) {}

    static final Map<String, Object> settings = new HashMap<>();
    static final Map<String, KafkaProducer<String, String>> producers = new HashMap<>();
    static final Map<String, Member> members = new HashMap<>();
    static KafkaProducer<String, String> transactional;

    public static void main(String[] args) throws Exception {
        String access = System.getenv("JAVA_ACCESS");
        if (!access.isEmpty()) {
            Utils.loadProps(access).forEach((name, value) -> settings.put((String) name, value));
        }
        settings.put("bootstrap.servers", args[0]);
        for (String setting : List.of(args).subList(1, args.length)) {
            settings.put(setting.split("=")[0], setting.split("=")[1]);
        }
        var lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] w = line.split(" ");
            switch (w[0]) {
                case "send" -> {
                    send(w[1], Integer.parseInt(w[2]), w[3], w[4]);
                    continue;
                }
                case "flush" -> producers.values().forEach(KafkaProducer::flush);
                case "join" -> join(w[1], w[2]);
                case "leave" -> {
                    members.get(w[1]).consumer.wakeup();
                    members.get(w[1]).thread.join();
                }
                case "transact" -> transact(w[1], w[2], Long.parseLong(w[3]), w[4].equals("commit"));
                default -> throw new IllegalArgumentException(line);
            }
            System.out.println("done");
        }
    }

    static KafkaProducer<String, String> producer(String name, String value) {
        var all = new HashMap<>(settings);
        all.put(name, value);
        return new KafkaProducer<>(all, new StringSerializer(), new StringSerializer());
    }

    static void send(String topic, int partition, String codec, String value) {
        var producer = producers.computeIfAbsent(codec, c -> producer("compression.type", c));
        producer.send(new ProducerRecord<>(topic, partition, null, value), (at, error) ->
            System.out.println(error == null ? "acked " + value + " " + at.offset() : "failed " + error));
    }

    static void join(String group, String topic) {
        var all = new HashMap<>(settings);
        all.putAll(Map.of("group.id", group, "auto.offset.reset", "earliest", "isolation.level", "read_committed"));
        var consumer = new KafkaConsumer<>(all, new StringDeserializer(), new StringDeserializer());
        var thread = new Thread(() -> {
            try (consumer) {
                consumer.subscribe(List.of(topic));
                while (true) {
                    for (var r : consumer.poll(Duration.ofSeconds(1))) {
                        System.out.println("read " + group + " " + r.partition() + " " + r.offset() + " " + r.value());
                    }
                }
            } catch (WakeupException left) {
                // Closing has committed.
            } catch (RuntimeException error) {
                System.out.println("failed " + error);
            }
        });
        thread.setDaemon(true);
        thread.start();
        members.put(group, new Member(consumer, thread));
    }

    @SuppressWarnings("removal")
    static void transact(String topic, String value, long offset, boolean commit) {
        if (transactional == null) {
            transactional = producer("transactional.id", topic);
            transactional.initTransactions();
        }
        transactional.beginTransaction();
        transactional.send(new ProducerRecord<>(topic, 0, null, value));
        transactional.flush();
        transactional.sendOffsetsToTransaction(
            Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(offset)), new ConsumerGroupMetadata(topic));
        if (commit) {
            transactional.commitTransaction();
        } else {
            transactional.abortTransaction();
        }
    }
}
