/* collector.model._passages, whose interface is in _passages.pyi. It keeps the GIL: a message takes microseconds. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "passages.h"

#define BYTES(it) (it).bytes, (Py_ssize_t)(it).size
#define PLACE(it) (it).record, (it).piece, (it).count, (it).tensors

static PyObject *to_python(const Passage *it) {
    PyObject *forms = PyList_New(it->form_count);
    for (size_t at = 0; forms && at < it->form_count; at++) {
        PyObject *form = Py_BuildValue("y#n", BYTES(it->forms[at].example), it->forms[at].dumps);
        if (!form || PyList_SetItem(forms, at, form)) Py_CLEAR(forms);
    }
    return Py_BuildValue("(nnnn)(nnnn)(Ks#y#y#y#y#N)", PLACE(it->start), PLACE(it->end), it->last_n, BYTES(it->text),
                         BYTES(it->line_ns), BYTES(it->descs), BYTES(it->cycles), BYTES(it->figures), forms);
}

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *args) {
    Message message;
    int has_pieces;
    Py_ssize_t size, pieces_size;
    if (!PyArg_ParseTuple(args, "y#y#p", &message.records.bytes, &size, &message.pieces.bytes, &pieces_size,
                          &has_pieces))
        return NULL;
    message.records.size = size, message.pieces.size = pieces_size, message.has_pieces = has_pieces;
    Passage passage = {0};
    Out *columns[] = {&passage.text, &passage.line_ns, &passage.descs, &passage.cycles, &passage.figures};
    uint8_t *room = PyMem_Malloc(COUNT(columns) * size);
    if (!room) return PyErr_NoMemory();
    for (size_t at = 0; at < COUNT(columns); at++) *columns[at] = (Out){.bytes = room + at * size, .room = size};
    PyObject *found = PyList_New(0);
    Place at = {0};
    Outcome outcome = NOT_PLAIN;
    while (found && (outcome = find_passage(&message, &at, &passage)) == FOUND) {
        PyObject *one = to_python(&passage);
        if (!one || PyList_Append(found, one)) Py_CLEAR(found);
        Py_XDECREF(one);
    }
    PyMem_Free(room);
    if (!found || outcome == NO_MORE) return Py_BuildValue("N(nnnn)", found, PLACE(at));
    Py_DECREF(found);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"find", find, METH_VARARGS, NULL}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "collector.model._passages", .m_methods = methods};

PyMODINIT_FUNC PyInit__passages(void) { return PyModuleDef_Init(&module); }
