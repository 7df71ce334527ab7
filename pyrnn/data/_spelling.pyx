# cython: boundscheck=False, wraparound=False
"""The parts of words, and their rows in an embedding. `subwords.py` says what each kind is for."""

cimport numpy as cnp
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int32_t

cnp.import_array()

cdef enum:
    LONGEST = 14  # characters of a word that give n-grams; a longer one gives those of its two ends

MOST_NGRAMS_OF_A_WORD = 2 + 3 * LONGEST


cpdef str shape_of(str word):
    """X, x and 0 for runs of capitals, other letters and digits; any other character stands for a run of itself."""
    cdef Py_UCS4 character, kind, last = 0
    cdef str shape = ""
    for character in word:
        kind = "X" if character.isupper() else "x" if character.isalpha() else "0" if character.isdigit() else character
        if kind != last or not shape or kind == "\n":
            shape += kind
        last = kind
    return shape


cpdef list affixes_of(str word):
    cdef str lower = word.lower()
    cdef Py_ssize_t n = len(lower)
    return [
        lower, shape_of(word), lower[:1], lower[:2], lower[:3],
        lower[max(n - 1, 0):], lower[max(n - 2, 0):], lower[max(n - 3, 0):], lower[max(n - 4, 0):],
    ]


cpdef list ngrams_of(str word):
    """The lower-case word between "<" and ">", its shape if it has capitals, and its pieces of 3 to 5 characters."""
    cdef str lower = word.lower(), marked = f"<{lower}>"
    cdef list ngrams = [marked] if lower == word else [marked, f"<<{shape_of(word)}>>"]
    cdef Py_ssize_t size, start, length = len(marked)
    for size in range(3, min(6, length)):
        for start in range(length - size + 1):
            if start < LONGEST // 2 or length - size - start < LONGEST // 2:
                ngrams.append(marked[start : start + size])
    return ngrams


def affix_rows(list words, list tables):
    """(words, 1 + tables): after a free first column, each affix's row in its own table, or -1."""
    cdef cnp.ndarray rows = filled(len(words), 1 + len(tables))
    cdef int32_t* row = <int32_t*>rows.data
    cdef Py_ssize_t i
    for word in words:
        PyErr_CheckSignals()
        affixes = affixes_of(str(word))
        for i in range(len(tables)):
            row[1 + i] = row_of(tables[i], affixes[i])
        row += 1 + len(tables)
    return rows


def ngram_rows(list words, dict table):
    """(words, width): the rows of each word's known n-grams, and then -1."""
    cdef Py_ssize_t count, longest = 1, i = 0
    cdef cnp.ndarray rows = filled(len(words), MOST_NGRAMS_OF_A_WORD)
    cdef int32_t* row
    for word in words:
        PyErr_CheckSignals()
        row, count = <int32_t*>cnp.PyArray_GETPTR1(rows, i), 0
        for ngram in ngrams_of(str(word)):
            row[count] = row_of(table, ngram)
            count += row[count] >= 0
        longest, i = max(longest, count), i + 1
    return rows[:, :longest].copy()


def count_ngrams(list words, list counts):
    """How often each n-gram occurs, if each word does so often."""
    cdef dict found = {}
    for word, count in zip(words, counts):
        PyErr_CheckSignals()
        for ngram in ngrams_of(word):
            found[ngram] = found.get(ngram, 0) + count
    return found


cdef inline int32_t row_of(dict table, spelling) except -2:
    cdef PyObject* found = PyDict_GetItemWithError(table, spelling)
    return -1 if found == NULL else <object>found


cdef cnp.ndarray filled(cnp.npy_intp rows, cnp.npy_intp columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(2, shape, cnp.NPY_INT32)
    cnp.PyArray_FILLWBYTE(array, 0xFF)  # -1
    return array
