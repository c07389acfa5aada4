"""The interface, on both back ends, and what the machine code promises."""

import ctypes
import gc
import math
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special

from bayes_pp.jit import Target, UnsupportedError, compile_gradient, compile_graph, kernel
from bayes_pp.jit.lower import write_body
from bayes_pp.jit.routines import shared_function

ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)


def call(entry, x):
    x = np.array(x, dtype=float)
    slopes, value = np.empty_like(x), np.empty(())
    status = ENTRY(entry.address)(x.size, x.ctypes.data, slopes.ctypes.data, value.ctypes.data, entry.user_data)
    return status, value, slopes


def logistic(graph, rng, rows):
    eta = graph.data(rng.normal(size=(rows, 3))) @ graph.point[:3] + graph.point[graph.data(rng.integers(9, size=rows))]
    return pm.logp(pm.Bernoulli.dist(pt.sigmoid(eta)), graph.data(rng.integers(2, size=rows))).sum()


def test_both_back_ends_agree(graph_of, rng):
    graph = graph_of(9)
    x = graph.point
    table = pt.sort(graph.data(rng.normal(size=7)))
    value = logistic(graph, rng, 50) + pm.logp(pm.Normal.dist(table[x[0].astype("int64")], x[8]), graph.data(1.5))
    ours, reference = graph.gradient(value), graph.gradient(value, backend="numba")
    assert (ours.kernel.backend, reference.kernel.backend, reference.kernel.reason) == ("llvm", "numba", None)
    xs = np.vstack([rng.uniform(0.1, 2, (3, 9)), np.full(9, 800.0)])
    for found, expected in zip(ours.map(xs), reference.map(xs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-11, strict=True)
    for bound in (ours, reference):
        np.testing.assert_equal(call(bound.entry(), xs[0]), (0, *bound(xs[0])))
        assert call(bound.entry(), -xs[0])[:2] == (4, -np.inf)


def test_an_unknown_op_goes_to_numba(graph_of):
    graph = graph_of(3)
    y = graph.data(np.array([1.0, -1.0, 2.0]))
    outputs = [pt.sort(graph.point) * y[y > 0].sum(), graph.point > 1, y + 1]
    bound = graph.outputs(outputs, backend=None)
    assert bound.kernel.backend == "numba"
    np.testing.assert_equal(bound([3.0, 1.0, 2.0]), [[3, 6, 9], [True, False, True], [2, 0, 3]])
    np.testing.assert_equal(bound.kernel.bind([np.ones(3) * 2])([3.0, 1.0, 2.0])[0], [6, 12, 18])
    assert "Sort" in graph.outputs([pt.sort(graph.point)], backend=None).kernel.reason
    with pytest.raises(UnsupportedError, match="Sort"):
        graph.outputs([pt.sort(graph.point)])


def test_any_op_may_work_on_data(graph_of, rng):
    graph = graph_of(6)
    matrix, unit = graph.data(np.eye(6) + 0.1), graph.data(rng.random(6))
    value = pt.linalg.inv(matrix) @ pt.linalg.cholesky(matrix) @ pt.sort(pt.erfinv(unit)) + pt.linalg.det(matrix)
    graph.check(value * graph.point[pt.argsort(unit)] + graph.point[unit.argmax()], rng.normal(size=6))


def test_entry_reports_what_is_not_finite(graph_of):
    graph = graph_of(5)
    bound = graph.gradient(pt.arccosh(graph.point[4]) + graph.point[0])
    entry = bound.entry()
    assert entry.user_data != bound.entry().user_data
    del bound
    gc.collect()
    np.testing.assert_equal(call(entry, [1, 0, 0, 0, 3]), (0, 1 + math.acosh(3), [1, 0, 0, 0, 1 / math.sqrt(8)]))
    assert [call(entry, x)[0] for x in ([1, 0, 0, 0, 1], [np.inf, 0, 0, 0, 4], [1, 2])] == [3, 4, -1]


def test_binding_copies_and_results_are_never_reused(graph_of):
    graph = graph_of(1)
    array = np.asfortranarray(np.arange(120.0).reshape(40, 3))
    first = graph.outputs([graph.data(array) * graph.point[0]])
    (early,) = first([1.0])
    array += 1
    second = first.kernel.bind([array])
    np.testing.assert_equal([first([2.0])[0], second([1.0])[0], early], [2 * (array - 1), array, array - 1])


def test_bad_input_is_named(graph_of):
    graph = graph_of(9)
    bound = graph.outputs([graph.point[graph.data(np.arange(5))]])
    for error, message, action in [
        (ValueError, "expected 1 data", lambda: bound.kernel.bind([])),
        (ValueError, r"shape \(4,\)", lambda: bound.kernel.bind([np.arange(4)])),
        (TypeError, "Cannot cast", lambda: bound.kernel.bind([np.ones(5) / 2])),
        (IndexError, "out of range", lambda: bound.kernel.bind([np.arange(5) + 5])),
        (ValueError, "point has shape", lambda: bound([1.0])),
        (ValueError, "points have shape", lambda: bound.map(np.ones(9))),
        (ValueError, "compile_gradient", bound.entry),
        (ValueError, "static shape", lambda: compile_graph(pt.vector(), [], [])),
        (ValueError, "must be a scalar", lambda: compile_gradient(graph.point, [], graph.point)),
        (ValueError, "neither the point nor data", lambda: compile_graph(graph.point, [], [pt.scalar() + 1])),
    ]:
        with pytest.raises(error, match=message):
            action()


def test_threads_compile_and_call_with_the_same_bits(graph_of, rng):
    graph = graph_of(9)
    value, xs = logistic(graph, rng, 2000), rng.normal(size=(200, 9))
    bound = graph.gradient(value)
    expected = bound.map(xs)[1]
    with ThreadPoolExecutor(4) as pool:
        compiled = pool.map(lambda _: graph.gradient(value).map(xs)[1], range(4))
        called = pool.map(lambda _: [bound(x)[1] for x in xs], range(4))
        for found in (*compiled, *called):
            np.testing.assert_array_equal(found, expected)


def test_map_can_be_interrupted(graph_of, monkeypatch):
    graph = graph_of(1)
    bound, chunks = graph.outputs([graph.point]), []

    def interrupted(frame, xs, results, rows):
        chunks.append(rows)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(kernel, "_MAP", lambda address: interrupted)
    with pytest.raises(KeyboardInterrupt):
        bound.map(np.zeros((1000, 1)))
    assert chunks == [1]


def test_machine_code_goes_with_its_kernel(graph_of, monkeypatch):
    graph = graph_of(1)
    engines, create = [], llvm.create_mcjit_compiler
    monkeypatch.setattr(llvm, "create_mcjit_compiler", lambda *args: engines.append(create(*args)) or engines[-1])
    bound = graph.gradient(graph.point.sum())
    alive = weakref.ref(bound.kernel)
    assert not engines[-1].closed
    del bound
    assert alive() is None
    assert engines[-1].closed


def test_long_sums_stay_accurate(graph_of):
    graph = graph_of(1)
    value, slopes = graph.gradient((graph.data(np.full(3_000_001, 0.1)) * pt.sin(graph.point[0]) + 1).sum())([0.0])
    assert value == 3_000_001
    assert slopes[0] == pytest.approx(300_000.1, rel=1e-13)
    graph = graph_of(1)
    (total,) = graph.outputs([pt.softplus(graph.data(np.zeros(3_000_001)) + graph.point[0]).sum()])([0.3])
    assert total == pytest.approx(3_000_001 * math.log1p(math.exp(0.3)), rel=1e-13)


def test_rows_take_one_loop_no_stack_and_no_more_code(graph_of, rng):
    texts = []
    for rows in (10_001, 100_001):
        graph = graph_of(9)
        value = logistic(graph, rng, rows)
        texts.append(write_body(graph.point, graph.inputs, [value], True, 8)[0].code.text())
    assert texts[0].count("\n") == texts[1].count("\n")
    assert texts[0].count("@llvm.smin.i64(i64 %") == 1
    assert "alloca" not in texts[0]


def test_code_compiles_for_aarch64(graph_of, rng):
    graph = graph_of(9)
    x = graph.point
    factor = pt.linalg.cholesky(pt.diag(x))
    extras = pt.gammaln(x) + pt.erf(x) ** x.cumsum() + pt.linalg.solve_triangular(factor, x, lower=True)
    value = logistic(graph, rng, 1001) + extras.sum()
    body = write_body(x, graph.inputs, [value], True, 4)[0].code
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = Target("aarch64-unknown-linux-gnu").machine()
    shared = [name for name in body.callees if name.startswith("shared.")]
    for code in (body, *map(shared_function, [*shared, "shared.entry", "shared.map"])):
        module = llvm.parse_assembly(code.text())
        module.verify()
        # The ELF header's number for AArch64.
        assert machine.emit_object(module)[18] == 183


def test_the_llvm_route_imports_neither_numba_nor_pymc():
    script = (
        "import sys, pytensor.tensor as pt; from bayes_pp.jit import compile_gradient;"
        "x = pt.tensor(shape=(9,)); print(compile_gradient(x, [], pt.gammaln(x).sum()).bind([])([3.0] * 9)[1][0]);"
        "assert not {'numba', 'pymc'} & set(sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert float(output) == pytest.approx(special.psi(3.0))
