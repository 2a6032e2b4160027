# cython: language_level=3, auto_pickle=False
"""Checks arrays and hands them to the C++ search. Keeps the model's states, which C++ never reads."""

import operator
import os

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libcpp.vector cimport vector


cdef extern from "search.hpp" namespace "zero" nogil:
    cdef struct Node:
        pass

    cdef struct Answer:
        const float *reward
        const float *discount
        const float *logits
        const float *value
        const uint8_t *legal
        const uint8_t *chance

    cdef struct Outputs:
        int64_t *action
        int64_t *visits
        float *policy
        float *value
        float *q

    cdef cppclass Search:
        void plant(const Answer&, uint64_t, const uint64_t*) except +
        int32_t waiting()
        void describe_leaves(int64_t*, int64_t*)
        void expand(const Answer&) except +
        void finish(const Outputs&)
        vector[int32_t] principal_line(int32_t, int32_t) except +

    cdef cppclass SearchWith[Rule](Search):
        SearchWith(int32_t, int32_t, int32_t, ...) except +


cdef extern from "gumbel.hpp" namespace "zero" nogil:
    cdef cppclass Gumbel:
        pass

    cdef struct GumbelSettings:
        int32_t max_considered, leaves_per_call
        double noise, min_q_range


cdef extern from "puct.hpp" namespace "zero" nogil:
    cdef cppclass Puct:
        pass

    cdef struct PuctSettings:
        double noise, concentration, min_q_range


cdef object asarray = np.asarray, empty = np.empty, ndarray = np.ndarray
cdef object BOOL = np.dtype(np.bool_), FLOAT = np.dtype(np.float32)
cdef object INT = np.dtype(np.int64), UINT = np.dtype(np.uint64)
cdef object SEED_MASK = 0xFFFF_FFFF_FFFF_FFFF


cdef double physical_memory():
    try:
        return max(os.sysconf("SC_PHYS_PAGES"), 0) * os.sysconf("SC_PAGE_SIZE") or float("inf")
    except (AttributeError, ValueError, OSError):
        return float("inf")  # Windows, which does not overcommit: there the allocation itself fails


cdef double MEMORY = physical_memory()


cdef void *address(array) except? NULL:
    """The data of a contiguous array, valid while the caller holds that array."""
    # A typed memoryview costs several times as much, and a small search takes dozens.
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void *data = view.buf
    PyBuffer_Release(&view)
    return data


cdef object converted(value, dtype, str name):
    try:
        array = asarray(value, dtype, "C")
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} is not an array of numbers: {error}") from None
    return array.copy() if <size_t>address(array) % <size_t>dtype.itemsize else array


cdef object checked(value, dtype, tuple shape, str name):
    array = converted(value, dtype, name)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, expected {shape}")
    return array


cdef uint64_t one_seed(seed) except? 0:
    try:
        return operator.index(seed) & SEED_MASK
    except TypeError:
        raise TypeError(f"seed must be an integer or one integer per root, not {seed!r}") from None


cdef object seed_per_root(seed, Py_ssize_t roots):
    """An array of seeds, or None where `seed` is a single one."""
    if isinstance(seed, (list, tuple, range)):
        # NumPy would read a mix of small and 64-bit integers as floats.
        seed = asarray([one_seed(each) for each in seed], UINT)
    if not isinstance(seed, ndarray) or seed.ndim == 0:
        return None
    if seed.dtype.kind not in "iu":
        raise TypeError(f"seed must hold integers, not {seed.dtype}")
    return checked(seed, UINT, (roots,), "seed")


@cython.final
cdef class Tree:
    """One search of a batch of roots: alternate `select` and `expand`, then call `finish`."""

    cdef Search *search
    cdef int32_t roots, actions
    cdef int32_t waiting  # leaves that were selected and are not yet expanded
    cdef bint over
    cdef object states  # one row for each node, in order of arrival
    cdef tuple state_shape  # of one row
    cdef Py_ssize_t stored

    def __init__(self):
        raise TypeError("use Tree.gumbel or Tree.puct")

    def __dealloc__(self):
        del self.search

    @staticmethod
    def gumbel(root, rule, seed):
        cdef Tree tree = Tree.__new__(Tree)
        cdef int32_t simulations = rule.simulations
        cdef GumbelSettings settings
        settings.max_considered = rule.max_considered
        settings.leaves_per_call = rule.leaves_per_call
        settings.noise = rule.noise
        settings.min_q_range = rule.min_q_range
        logits = tree.reserve(root, simulations)
        tree.search = new SearchWith[Gumbel](tree.roots, tree.actions, simulations, settings)
        tree.plant(root, logits, seed)
        return tree

    @staticmethod
    def puct(root, rule, seed):
        cdef Tree tree = Tree.__new__(Tree)
        cdef int32_t simulations = rule.simulations
        cdef PuctSettings settings
        settings.noise = rule.noise
        settings.concentration = rule.concentration
        settings.min_q_range = rule.min_q_range
        logits = tree.reserve(root, simulations)
        tree.search = new SearchWith[Puct](tree.roots, tree.actions, simulations, settings)
        tree.plant(root, logits, seed)
        return tree

    cdef object reserve(self, root, int32_t simulations):
        """Takes the sizes from the root and stores its states. Returns its logits."""
        logits, state = root.logits, asarray(root.state)
        if not isinstance(logits, ndarray):
            logits = converted(logits, FLOAT, "Root.logits")
        cdef tuple shape = logits.shape, state_shape = state.shape
        if len(shape) != 2 or shape[1] == 0:
            raise ValueError(f"Root.logits has shape {shape}, expected (roots, 1 or more actions)")
        if state_shape[:1] != shape[:1]:
            raise ValueError(f"Root.state has shape {state_shape}, expected {shape[0]} rows")

        # Sizes are judged before anything is copied: a broadcast array can be huge at no cost.
        cdef double roots = max(shape[0], 1), actions = shape[1], nodes = roots * (simulations + 1.0)
        cdef double per_node = sizeof(Node) + 4 * actions + <double>state.nbytes / roots
        cdef double needed = nodes * per_node + roots * actions * 48  # the rule's arrays and the result
        if needed > MEMORY or nodes > INT32_MAX or actions > INT32_MAX:
            raise MemoryError(
                f"a search of {shape[0]} roots, {shape[1]} actions and {simulations} simulations is too "
                f"large: it needs {needed / 1e9:,.1f} GB"
            )
        self.roots, self.actions = shape
        self.state_shape = state_shape[1:]
        self.states = empty((self.roots * (simulations + 1),) + self.state_shape, state.dtype)
        self.states[: self.roots] = state
        self.stored = self.roots
        return checked(logits, FLOAT, shape, "Root.logits")

    cdef void plant(self, root, logits, seed) except *:
        cdef Answer answer = Answer(NULL, NULL, NULL, NULL, NULL, NULL)
        value = checked(root.value, FLOAT, (self.roots,), "Root.value")
        answer.logits = <float *>address(logits)
        answer.value = <float *>address(value)
        if root.legal is not None:
            legal = checked(root.legal, BOOL, (self.roots, self.actions), "Root.legal")
            answer.legal = <uint8_t *>address(legal)
        seeds = None if type(seed) is int else seed_per_root(seed, self.roots)
        cdef uint64_t shared = 0
        cdef uint64_t *separate = NULL
        if seeds is None:
            shared = one_seed(seed)
        else:
            separate = <uint64_t *>address(seeds)
        with nogil:
            self.search.plant(answer, shared, separate)

    def select(self):
        """The states and actions for the model to step, or None once the simulations are spent."""
        if self.search == NULL:
            raise RuntimeError("use Tree.gumbel or Tree.puct")
        self.waiting = self.search.waiting()
        if not self.waiting:
            self.over = True
            return None
        rows, actions = empty(self.waiting, INT), empty(self.waiting, INT)
        self.search.describe_leaves(<int64_t *>address(rows), <int64_t *>address(actions))
        return self.states.take(rows, 0), actions

    def expand(self, step):
        """Takes the model's answer for the selected leaves."""
        if not self.waiting:
            raise RuntimeError("no leaves are selected")
        cdef tuple column = (self.waiting,), table = (self.waiting, self.actions)
        cdef Answer answer = Answer(NULL, NULL, NULL, NULL, NULL, NULL)
        reward = checked(step.reward, FLOAT, column, "Step.reward")
        discount = checked(step.discount, FLOAT, column, "Step.discount")
        logits = checked(step.logits, FLOAT, table, "Step.logits")
        value = checked(step.value, FLOAT, column, "Step.value")
        answer.reward = <float *>address(reward)
        answer.discount = <float *>address(discount)
        answer.logits = <float *>address(logits)
        answer.value = <float *>address(value)
        if step.legal is not None:
            legal = checked(step.legal, BOOL, table, "Step.legal")
            answer.legal = <uint8_t *>address(legal)
        if step.chance is not None:
            chance = checked(step.chance, BOOL, column, "Step.chance")
            answer.chance = <uint8_t *>address(chance)
        self.store(asarray(step.state), column + self.state_shape)
        with nogil:
            self.search.expand(answer)
        self.stored += self.waiting
        self.waiting = 0

    cdef void store(self, state, tuple shape) except *:
        if state.shape != shape:
            raise ValueError(f"Step.state has shape {state.shape}, expected {shape}")
        held, given = self.states.dtype, state.dtype
        if given is not held and not np.can_cast(given, held):
            if given.kind != held.kind:
                raise TypeError(f"Step.state has dtype {given}, which does not fit Root.state's {held}")
            # Widen, since narrowing would corrupt a state silently.
            wider = empty(self.states.shape, np.promote_types(held, given))
            wider[: self.stored] = self.states[: self.stored]
            self.states = wider
        self.states[self.stored : self.stored + self.waiting] = state

    def finish(self):
        """Action, visits, policy, value and q. Drops the states, since a result keeps its tree."""
        if not self.over:
            raise RuntimeError("the search is not over")
        self.states = None
        cdef tuple table = (self.roots, self.actions)
        action, visits = empty(self.roots, INT), empty(table, INT)
        policy, value, q = empty(table, FLOAT), empty(self.roots, FLOAT), empty(table, FLOAT)
        cdef Outputs out
        out.action = <int64_t *>address(action)
        out.visits = <int64_t *>address(visits)
        out.policy = <float *>address(policy)
        out.value = <float *>address(value)
        out.q = <float *>address(q)
        with nogil:
            self.search.finish(out)
        return action, visits, policy, value, q

    def principal_line(self, int32_t root, int32_t first):
        if not self.over or not 0 <= root < self.roots:
            raise IndexError(f"there is no searched root {root}")
        return self.search.principal_line(root, first)
