"""Drives confluent-kafka."""

import functools
import os
import threading

from confluent_kafka import Consumer, Producer, TopicPartition

from protocol import bootstrap, say, serve, settings

with open(os.environ["LIBRDKAFKA_ACCESS"] or os.devnull) as lines:
    access = dict(line.rstrip("\n").split("=", 1) for line in lines if not line.startswith("#"))
settings = {**access, "bootstrap.servers": bootstrap, **settings}
producers = {}


def report(producer):
    while True:
        producer.poll(1)


def send(topic, partition, codec, value):
    def delivered(error, message):
        if error:
            say("failed", error)
        else:
            say("acked", value, message.offset())

    if codec not in producers:
        producers[codec] = Producer({**settings, "compression.type": codec})
        threading.Thread(target=report, args=(producers[codec],), daemon=True).start()
    producers[codec].produce(topic, value, partition=int(partition), on_delivery=delivered)


def flush():
    for producer in producers.values():
        producer.flush()


def consume(group, topic, leaving):
    consumer = Consumer({**settings, "group.id": group, "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    while not leaving.is_set():
        message = consumer.poll(0.2)
        if message is not None and message.error():
            say("failed", message.error())
        elif message is not None:
            say("read", group, message.partition(), message.offset(), message.value().decode())
    consumer.close()


@functools.cache
def transactional(topic):
    producer = Producer({**settings, "transactional.id": topic})
    producer.init_transactions()
    return producer, Consumer({**settings, "group.id": topic})


def transact(topic, value, offset, ending):
    producer, consumer = transactional(topic)
    producer.begin_transaction()
    producer.produce(topic, value, partition=0)
    producer.flush()
    producer.send_offsets_to_transaction([TopicPartition(topic, 0, int(offset))], consumer.consumer_group_metadata())
    if ending == "commit":
        producer.commit_transaction()
    else:
        producer.abort_transaction()


serve(send, flush, consume, transact)
