/* Copies messages. Each function returns a new reference. */

#include "copier.h"

static const bt_message *copy_event(struct copier *copier, const bt_message *original)
{
	const bt_event *from = bt_message_event_borrow_event_const(original);
	struct copy *stream = copy_stream(copier, bt_event_borrow_stream_const(from));
	bt_event_class *class = stream ? copy_event_class(copier, bt_event_borrow_class_const(from)) : NULL;
	if (!class)
		return NULL;
	bt_message *message;
	if (bt_message_event_borrow_stream_class_default_clock_class_const(original)) {
		uint64_t time = bt_clock_snapshot_get_value(bt_message_event_borrow_default_clock_snapshot_const(original));
		message = stream->packet ? bt_message_event_create_with_packet_and_default_clock_snapshot(
						   copier->iterator, class, stream->packet, time) :
					   bt_message_event_create_with_default_clock_snapshot(copier->iterator, class,
											       stream->object, time);
	} else {
		message = stream->packet ? bt_message_event_create_with_packet(copier->iterator, class, stream->packet) :
					   bt_message_event_create(copier->iterator, class, stream->object);
	}
	if (!message)
		return NULL;
	bt_event *to = bt_message_event_borrow_event(message);
	if (copy_field(stream->kernel, bt_event_borrow_common_context_field_const(from),
		       bt_event_borrow_common_context_field(to)) &&
	    copy_field(stream->kernel, bt_event_borrow_specific_context_field_const(from),
		       bt_event_borrow_specific_context_field(to)) &&
	    copy_field(stream->kernel, bt_event_borrow_payload_field_const(from), bt_event_borrow_payload_field(to)))
		return message;
	bt_message_put_ref(message);
	return NULL;
}

static const bt_message *copy_packet_beginning(struct copier *copier, const bt_message *original)
{
	const bt_packet *from = bt_message_packet_beginning_borrow_packet_const(original);
	struct copy *stream = copy_stream(copier, bt_packet_borrow_stream_const(from));
	if (!stream)
		return NULL;
	bt_packet_put_ref(stream->packet);
	stream->packet = bt_packet_create(stream->object);
	if (!stream->packet || !copy_field(stream->kernel, bt_packet_borrow_context_field_const(from),
					   bt_packet_borrow_context_field(stream->packet)))
		return NULL;
	if (!bt_stream_class_packets_have_beginning_default_clock_snapshot(bt_stream_borrow_class_const(stream->object)))
		return bt_message_packet_beginning_create(copier->iterator, stream->packet);
	return bt_message_packet_beginning_create_with_default_clock_snapshot(
		copier->iterator, stream->packet,
		bt_clock_snapshot_get_value(bt_message_packet_beginning_borrow_default_clock_snapshot_const(original)));
}

static const bt_message *copy_packet_end(struct copier *copier, const bt_message *original)
{
	const bt_packet *from = bt_message_packet_end_borrow_packet_const(original);
	struct copy *stream = copy_stream(copier, bt_packet_borrow_stream_const(from));
	if (!stream || !stream->packet)
		return NULL;
	if (!bt_stream_class_packets_have_end_default_clock_snapshot(bt_stream_borrow_class_const(stream->object)))
		return bt_message_packet_end_create(copier->iterator, stream->packet);
	return bt_message_packet_end_create_with_default_clock_snapshot(
		copier->iterator, stream->packet,
		bt_clock_snapshot_get_value(bt_message_packet_end_borrow_default_clock_snapshot_const(original)));
}

/* The library has the same functions for a stream's `beginning` and its `end`. */
#define DEFINE_COPY_STREAM(edge) \
	static const bt_message *copy_stream_##edge(struct copier *copier, const bt_message *original) \
	{ \
		struct copy *stream = copy_stream(copier, bt_message_stream_##edge##_borrow_stream_const(original)); \
		bt_message *message = stream ? bt_message_stream_##edge##_create(copier->iterator, stream->object) : NULL; \
		const bt_clock_snapshot *time; \
		if (message && bt_message_stream_##edge##_borrow_stream_class_default_clock_class_const(original) && \
		    bt_message_stream_##edge##_borrow_default_clock_snapshot_const(original, &time) == \
			    BT_MESSAGE_STREAM_CLOCK_SNAPSHOT_STATE_KNOWN) \
			bt_message_stream_##edge##_set_default_clock_snapshot(message, bt_clock_snapshot_get_value(time)); \
		return message; \
	}
DEFINE_COPY_STREAM(beginning)
DEFINE_COPY_STREAM(end)

/* And for discarded `events` and `packets`. */
#define DEFINE_COPY_DISCARDED(items) \
	static const bt_message *copy_discarded_##items(struct copier *copier, const bt_message *original) \
	{ \
		struct copy *stream = copy_stream(copier, bt_message_discarded_##items##_borrow_stream_const(original)); \
		if (!stream) \
			return NULL; \
		bt_message *message; \
		if (bt_stream_class_discarded_##items##_have_default_clock_snapshots( \
			    bt_stream_borrow_class_const(stream->object))) \
			message = bt_message_discarded_##items##_create_with_default_clock_snapshots( \
				copier->iterator, stream->object, \
				bt_clock_snapshot_get_value( \
					bt_message_discarded_##items##_borrow_beginning_default_clock_snapshot_const(original)), \
				bt_clock_snapshot_get_value( \
					bt_message_discarded_##items##_borrow_end_default_clock_snapshot_const(original))); \
		else \
			message = bt_message_discarded_##items##_create(copier->iterator, stream->object); \
		uint64_t count; \
		if (message && \
		    bt_message_discarded_##items##_get_count(original, &count) == BT_PROPERTY_AVAILABILITY_AVAILABLE) \
			bt_message_discarded_##items##_set_count(message, count); \
		return message; \
	}
DEFINE_COPY_DISCARDED(events)
DEFINE_COPY_DISCARDED(packets)

const bt_message *copy_message(struct copier *copier, const bt_message *message)
{
	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_EVENT:
		return copy_event(copier, message);
	case BT_MESSAGE_TYPE_STREAM_BEGINNING:
		return copy_stream_beginning(copier, message);
	case BT_MESSAGE_TYPE_STREAM_END:
		return copy_stream_end(copier, message);
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		return copy_packet_beginning(copier, message);
	case BT_MESSAGE_TYPE_PACKET_END:
		return copy_packet_end(copier, message);
	case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
		return copy_discarded_events(copier, message);
	case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
		return copy_discarded_packets(copier, message);
	default:
		/* Inactivity refers only to a clock class, which input and output share. */
		bt_message_get_ref(message);
		return message;
	}
}
