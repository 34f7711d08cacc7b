/* Copies and fills. */
#include "runtime/device/internal.h"

static ptx_status queue(const char *call, ptx_stream *stream, ptx_work work)
{
    bool reads = work.kind != PTX_WORK_FILL8 && work.kind != PTX_WORK_FILL32;
    if (!stream)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the stream or device is NULL", call);
    if (!work.bytes)
        return PTX_OK;
    if (!work.to || (reads && !work.from))
        return PTX_FAIL(PTX_ERR_INVALID, "%s: `%s` is NULL", call, work.to ? "from" : "to");
    return ptx_blame(call, ptx_stream_submit(stream, &work));
}

static ptx_status queue_and_wait(const char *call, ptx_device *device, ptx_work work)
{
    if (device && device->stream->capture.graph)
        return PTX_FAIL(PTX_ERR_INVALID,
                        "%s: the device's stream is being captured; use the async call", call);
    PTX_TRY(queue(call, ptx_device_stream(device), work));
    return ptx_blame(call, ptx_stream_sync(ptx_device_stream(device)));
}

static ptx_work copy(ptx_work_kind kind, uint64_t to, uint64_t from, uint64_t bytes)
{
    return (ptx_work){.kind = kind, .to = to, .from = from, .bytes = bytes};
}

static ptx_work fill(ptx_work_kind kind, uint64_t to, uint32_t value, uint64_t bytes)
{
    return (ptx_work){.kind = kind, .to = to, .value = value, .bytes = bytes};
}

ptx_status ptx_upload(ptx_device *device, ptx_devptr to, const void *from, uint64_t bytes)
{
    return queue_and_wait(__func__, device, copy(PTX_WORK_UPLOAD, to, (uintptr_t)from, bytes));
}

ptx_status ptx_download(ptx_device *device, void *to, ptx_devptr from, uint64_t bytes)
{
    return queue_and_wait(__func__, device, copy(PTX_WORK_DOWNLOAD, (uintptr_t)to, from, bytes));
}

ptx_status ptx_fill(ptx_device *device, ptx_devptr to, uint8_t value, uint64_t bytes)
{
    return queue_and_wait(__func__, device, fill(PTX_WORK_FILL8, to, value, bytes));
}

ptx_status ptx_upload_async(ptx_stream *stream, ptx_devptr to, const void *from, uint64_t bytes)
{
    return queue(__func__, stream, copy(PTX_WORK_UPLOAD, to, (uintptr_t)from, bytes));
}

ptx_status ptx_download_async(ptx_stream *stream, void *to, ptx_devptr from, uint64_t bytes)
{
    return queue(__func__, stream, copy(PTX_WORK_DOWNLOAD, (uintptr_t)to, from, bytes));
}

ptx_status ptx_copy_async(ptx_stream *stream, ptx_devptr to, ptx_devptr from, uint64_t bytes)
{
    return queue(__func__, stream, copy(PTX_WORK_COPY, to, from, bytes));
}

ptx_status ptx_copy_peer_async(ptx_stream *stream, ptx_devptr to, ptx_device *peer, ptx_devptr from,
                               uint64_t bytes)
{
    PTX_NEED(stream);
    PTX_NEED(peer);
    if (peer->backend != stream->device->backend)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED,
                        "%s: %s cannot copy from %s; go through the host's memory", __func__,
                        stream->device->name, peer->name);
    ptx_work work = copy(PTX_WORK_COPY, to, from, bytes);
    work.peer = peer == stream->device ? NULL : peer;
    return queue(__func__, stream, work);
}

ptx_status ptx_fill_async(ptx_stream *stream, ptx_devptr to, uint8_t value, uint64_t bytes)
{
    return queue(__func__, stream, fill(PTX_WORK_FILL8, to, value, bytes));
}

ptx_status ptx_fill32_async(ptx_stream *stream, ptx_devptr to, uint32_t value, uint64_t count)
{
    if (to % sizeof value)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the address is not aligned to 4 bytes", __func__);
    if (count > UINT64_MAX / sizeof value)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the count of bytes overflows", __func__);
    return queue(__func__, stream, fill(PTX_WORK_FILL32, to, value, count * sizeof value));
}
