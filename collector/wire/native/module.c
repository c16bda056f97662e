/* collector.wire._loop, whose interface is in _loop.pyi. It takes only `bytes`, which cannot change without the GIL. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "loop.h"

/* What one call packs is never cut, so it is a small part of a message. */
enum { RECORDS_ROOM = 32 << 10, PIECES_ROOM = 68 << 10, ENTRIES_ROOM = 64 << 10 };

static int to_span(PyObject *object, void *span) {
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &bytes, &size) < 0) return 0;
    *(Span *)span = (Span){(const uint8_t *)bytes, size};
    return 1;
}

/* From a packed map of fewer than 16 keys. */
static int to_fields(PyObject *object, void *fields) {
    Span map;
    if (!to_span(object, &map)) return 0;
    if (!map.size || map.bytes[0] >> 4 != 8) return PyErr_SetString(PyExc_ValueError, "not a small map"), 0;
    *(Fields *)fields = (Fields){{map.bytes + 1, map.size - 1}, map.bytes[0] & 15};
    return 1;
}

static bool make_room(Run *run, size_t records_room) {
    uint8_t *room = PyMem_Malloc(records_room + PIECES_ROOM);
    if (!room) return PyErr_NoMemory(), false;
    run->records = (Out){.bytes = room, .room = records_room};
    run->pieces = (Out){.bytes = room + records_room, .room = PIECES_ROOM};
    return true;
}

/* The fields of a `Packed`. It frees the room. */
static PyObject *packed_by(Run *run) {
    PyObject *fields = Py_BuildValue("y#y#nnn", run->records.bytes, run->records.size, run->pieces.bytes,
                                     run->pieces.size, run->printfs, run->timestamps, run->tensors);
    PyMem_Free(run->records.bytes);
    return fields;
}

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *args) {
    Span buf;
    Py_ssize_t at, stop;
    unsigned long long n;
    int simt, takes_tensors;
    Fields core, marks;
    if (!PyArg_ParseTuple(args, "O&nnKppO&O&", to_span, &buf, &at, &stop, &n, &simt, &takes_tensors, to_fields, &core,
                          to_fields, &marks))
        return NULL;
    Run run = {.simt = simt, .takes_tensors = takes_tensors, .core = core, .marks = marks, .n = n};
    if (!make_room(&run, RECORDS_ROOM)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    at = pack_records(&run, buf, at, stop);
    Py_END_ALLOW_THREADS
    return Py_BuildValue("nN", at, packed_by(&run));
}

static PyObject *entries(PyObject *Py_UNUSED(module), PyObject *args) {
    Span buf, before;
    Py_ssize_t at;
    unsigned life;
    if (!PyArg_ParseTuple(args, "O&nIO&", to_span, &buf, &at, &life, to_span, &before)) return NULL;
    Run run = {0};
    TappedCore *cores = PyMem_Malloc(before.size);
    if (!cores || !make_room(&run, ENTRIES_ROOM)) return PyMem_Free(cores), PyErr_NoMemory();
    memcpy(cores, before.bytes, before.size);
    Py_BEGIN_ALLOW_THREADS
    at = pack_entries(&run, buf, at, life, cores, before.size / sizeof *cores);
    Py_END_ALLOW_THREADS
    PyObject *result = Py_BuildValue("nNy#", at, packed_by(&run), cores, before.size);
    PyMem_Free(cores);
    return result;
}

static PyObject *walk(PyObject *Py_UNUSED(module), PyObject *args) {
    Span buf, types;
    Py_ssize_t at;
    if (!PyArg_ParseTuple(args, "O&nO&", to_span, &buf, &at, to_span, &types)) return NULL;
    Out bounds = {.room = BOUNDS_ROOM(buf.size)};
    if (!(bounds.bytes = PyMem_Malloc(bounds.room))) return PyErr_NoMemory();
    Py_BEGIN_ALLOW_THREADS
    walk_records(buf, at, types, &bounds);
    Py_END_ALLOW_THREADS
    PyObject *result = PyBytes_FromStringAndSize((const char *)bounds.bytes, bounds.size);
    PyMem_Free(bounds.bytes);
    return result;
}

/* It keeps the GIL, which would take longer to hand over. */
static PyObject *resend(PyObject *Py_UNUSED(module), PyObject *args) {
    Span buf, old;
    Py_ssize_t last_w, first_r, last_r;
    int resends;
    if (!PyArg_ParseTuple(args, "O&O&nnnp", to_span, &buf, to_span, &old, &last_w, &first_r, &last_r, &resends))
        return NULL;
    Resend it = {0};
    Finding finding = find_resend(buf, old, (Limits){last_w, first_r, last_r, resends}, &it);
    return Py_BuildValue("innnnn", finding, it.before, it.w, it.r, it.until, it.end);
}

static PyMethodDef methods[] = {
    {"pack", pack, METH_VARARGS, NULL}, {"entries", entries, METH_VARARGS, NULL},
    {"walk", walk, METH_VARARGS, NULL}, {"resend", resend, METH_VARARGS, NULL},   {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "collector.wire._loop", .m_methods = methods};

PyMODINIT_FUNC PyInit__loop(void) { return PyModuleDef_Init(&module); }
