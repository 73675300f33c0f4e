"""Each kernel against its PyTorch form, on odd shapes, extreme values and 1 to 8 threads."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close

from heedful import HeedfulError, kernels
from heedful.kernels import elementwise, launch
from heedful.model import Scope, attend, sinusoids
from heedful.model.layers import ACTIVATIONS
from heedful.model.packing import Layout
from heedful.model.positions import rotate

quick = settings(max_examples=40, deadline=None, derandomize=True)
seeds, threads = st.integers(0, 2**31), st.integers(1, 8)
activations = st.sampled_from(list(ACTIVATIONS))


@pytest.fixture(autouse=True, scope="module")
def share_even_small_work():
    before = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "_WORTH_SHARING", 0)
        yield
    torch.set_num_threads(before)


def begin(seed, count):
    torch.manual_seed(seed)
    torch.set_num_threads(count)


@quick
@given(seeds, threads, st.integers(0, 150), st.integers(1, 9), st.integers(1, 200), activations)
def test_float_product_equals_pytorch(seed, count, rows, sixteens, width, activation):
    begin(seed, count)
    x = torch.randn(rows, 16 * sixteens + 5)[:, 5:]
    weight, bias = torch.randn(width, 16 * sixteens), torch.randn(width) if seed % 2 else None
    exact = x.double() @ weight.double().T + (0 if bias is None else bias)
    result = kernels.linear(x, weight, bias, activation)
    assert_close(result, ACTIVATIONS[activation](exact).float(), atol=3e-5, rtol=1e-5)


@pytest.mark.parametrize("activation", list(ACTIVATIONS))
def test_activations_hold_from_tiny_to_huge(activation):
    sizes = torch.cat([torch.linspace(0, 12, 4000), torch.logspace(-30, 12, 96)])
    x = torch.cat([sizes, -sizes]).view(-1, 16)
    result = kernels.linear(x, torch.eye(16), None, activation)
    assert_close(result, ACTIVATIONS[activation](x.double()).float(), atol=1e-6, rtol=1e-6)


@quick
@given(seeds, threads, st.integers(1, 150), st.integers(1, 700), st.integers(1, 200), st.booleans())
def test_int8_product_is_within_its_rounding(seed, count, rows, depth, width, standardise):
    begin(seed, count)
    x = torch.randn(rows, depth) * 10 ** torch.randint(-12, 12, (rows, 1)).float()
    x[:, seed % depth] *= 60
    weight = torch.randn(width, depth)
    result = kernels.linear_int8(
        x, (kernels.Int8Table if standardise else kernels.Int8Matrix)(weight)
    )
    scale = x.double().norm(dim=1, keepdim=True) * weight.abs().max()
    assert ((result - x.double() @ weight.double().T).abs() / scale).max() < 0.025


@pytest.mark.parametrize("rows", [3, 20, 90])
@pytest.mark.parametrize("depth", [784, 3088])
def test_a_deep_float_product_equals_pytorch(rows, depth):
    begin(0, 2)
    x, weight, bias = torch.randn(rows, depth), torch.randn(70, depth) / 30, torch.randn(70)
    exact = functional.silu(x.double() @ weight.double().T + bias)
    assert_close(kernels.linear(x, weight, bias, "silu"), exact.float())


@pytest.mark.parametrize("activation", list(ACTIVATIONS))
def test_int8_product_adds_the_bias_and_applies_the_activation(activation):
    begin(0, 2)
    x, weight, bias = torch.randn(90, 70) / 4, torch.randn(131, 70), torch.randn(131)
    x[:2] *= 1e6
    matrix = kernels.Int8Matrix(weight)
    expected = ACTIVATIONS[activation](kernels.linear_int8(x, matrix) + bias)
    polynomial = {"atol": 3e-4, "rtol": 2e-6} if "gelu" in str(activation) else {}
    assert_close(kernels.linear_int8(x, matrix, bias, activation), expected, **polynomial)


@pytest.mark.parametrize("depth", [64, 4096, 16384])
@pytest.mark.parametrize("sign", [1, -1])
def test_int8_sums_do_not_saturate(depth, sign):
    x, weight = torch.full((7, depth), 3.0 * sign), torch.full((5, depth), 2.0)
    result = kernels.linear_int8(x, kernels.Int8Matrix(weight))
    assert_close(result, x @ weight.T, rtol=1e-4, atol=0)


@quick
@given(seeds, st.integers(1, 9), st.integers(1, 5))
def test_no_pattern_of_signs_and_outliers_overflows_a_sum(seed, rows, density):
    begin(seed, 1)
    weight = torch.randint(-1, 2, (40, 16)).repeat(1, 20) * (
        torch.rand(40, 1) + torch.rand(320) / 9
    )
    x = torch.randint(-(seed % 2), 2, (rows, 16)).repeat(1, 20).float()
    x[:, ::density] *= 10 ** (seed % 4)
    error = kernels.linear_int8(x, kernels.Int8Matrix(weight)) - x @ weight.T
    assert (error.abs() <= 0.02 * x.abs().sum(1, keepdim=True) * weight.abs().amax(1) + 1e-9).all()


def test_a_depth_at_which_sums_could_overflow_is_refused():
    x = torch.ones(1, 2**16)
    assert_close(kernels.linear_int8(x, kernels.Int8Matrix(x)), x @ x.T, rtol=1e-4, atol=0)
    with pytest.raises(HeedfulError, match="Use float32"):
        kernels.Int8Matrix(torch.ones(1, 2**16 + 1))


def test_an_outlying_feature_does_not_drown_the_others():
    begin(0, 2)
    x, weight = torch.randn(20, 768), torch.randn(64, 768)
    x[:, 5], weight[:, 5] = 200, 0
    exact = x @ weight.T
    assert (kernels.linear_int8(x, kernels.Int8Matrix(weight)) - exact).norm() < 0.02 * exact.norm()


@quick
@given(seeds, threads, st.integers(2, 150), st.sampled_from([16, 96, 784, 1600]))
def test_a_row_does_not_depend_on_its_batch_or_the_threads(seed, count, rows, depth):
    begin(seed, count)
    x, weight = torch.randn(rows, depth), torch.randn(77, depth)
    x[0] *= 1e9
    matrix = kernels.Int8Matrix(weight)
    together = kernels.linear(x, weight)[-1:], kernels.linear_int8(x, matrix)[-1:]
    torch.set_num_threads(1)
    assert torch.equal(together[0], kernels.linear(x[-1:], weight))
    assert torch.equal(together[1], kernels.linear_int8(x[-1:], matrix))


@quick
@given(seeds, threads, st.integers(25, 150), st.sampled_from([16, 96, 1600]), st.floats(0.5, 3))
def test_skipping_zeros_changes_no_bit(seed, count, rows, depth, threshold):
    begin(seed, count)
    x, weight = (torch.randn(rows, depth) - threshold).relu(), torch.randn(77, depth)
    alone = torch.cat([kernels.linear(row[None], weight) for row in x])
    assert torch.equal(kernels.linear(x, weight), alone)


@pytest.mark.parametrize("broken", [torch.nan, torch.inf])
def test_a_broken_row_shows_and_spares_the_others(broken):
    x = torch.ones(3, 32)
    x[1, 7], x[2] = broken, 0
    result = kernels.linear_int8(x, kernels.Int8Matrix(torch.ones(4, 32)), None, "relu")
    assert result[1].isnan().all()
    assert_close(result[[0, 2]], torch.tensor([[32.0] * 4, [0.0] * 4]))


@quick
@given(seeds, threads, st.integers(0, 40), st.integers(1, 60), st.sampled_from([1e-8, 1, 1e8]))
def test_norms_equal_pytorch(seed, count, rows, sixteens, size):
    begin(seed, count)
    width = 16 * sixteens
    x, gain, bias = (torch.randn(rows, width) + 3) * size, torch.randn(width), torch.randn(width)
    layer, rms = (
        functional.layer_norm(x, [width], gain, bias),
        functional.rms_norm(x, [width], gain, 1e-6),
    )
    assert_close(kernels.norm(x, gain, bias, 1e-5, True), layer, atol=1e-5, rtol=1e-5)
    assert_close(kernels.norm(x, gain, None, 1e-6, False), rms, atol=1e-5, rtol=1e-5)


@quick
@given(seeds, threads, st.integers(1, 9), st.integers(1, 9000), st.integers(1, 128))
def test_top_k_and_log_sum_exp_equal_pytorch(seed, count, rows, width, k):
    begin(seed, count)
    x = (torch.randn(rows, width) * 30).round()  # with ties
    x[:, 1::3] = -torch.inf
    values, places, totals = map(torch.from_numpy, kernels.best(x, min(k, width)))
    expected = x.sort(descending=True, stable=True)
    assert torch.equal(values.float(), expected.values[:, :k])
    assert torch.equal(places, expected.indices[:, :k])
    assert_close(totals.float(), x.logsumexp(1))


def test_rescoring_makes_the_best_entries_exact_and_leaves_the_rest():
    begin(0, 2)
    x, weight, bias = torch.randn(5, 50), torch.randn(300, 50), torch.randn(300)
    table = kernels.Int8Table(weight)
    exact = functional.linear(x, table.look_up(torch.arange(300)), bias)
    rough = exact + 0.1 * torch.randn(5, 300)
    best = rough.topk(8).indices
    expected = rough.scatter(1, best, exact.gather(1, best))
    kernels.rescore(rough, x, table, bias, 8)
    assert_close(rough, expected, atol=1e-4, rtol=0)


@quick
@given(seeds, threads, st.integers(1, 700), st.integers(1, 100))
def test_a_table_gives_its_rows_back_to_12_bits(seed, count, width, depth):
    begin(seed, count)
    weight, ids = torch.randn(width, depth) + 5, torch.randint(width, (20,))
    table = kernels.Int8Table(weight)
    step = table.scales[ids, None] * table.columns[1]  # of the first 8 bits
    assert step.max() < 0.2
    assert ((table.look_up(ids) - weight[ids]).abs() <= step / 30 + 2e-6).all()


@quick
@given(seeds, threads, st.integers(1, 60), st.integers(1, 700))
def test_mostly_zero_rows_give_the_same_alone_as_beside_a_dense_one(seed, count, rows, depth):
    begin(seed, count)
    x = (torch.randn(rows, depth) - 1.7).relu() ** 3
    matrix = kernels.Int8Matrix(torch.randn(70, depth))
    sparse = kernels.linear_int8(x, matrix)
    torch.set_num_threads(1)
    assert torch.equal(sparse, kernels.linear_int8(torch.cat([x + 1, x]), matrix)[rows:])


@quick
@given(seeds, threads, st.integers(1, 40), st.integers(1, 9))
def test_sums_products_and_scattering_equal_pytorch(seed, count, rows, sixteens):
    begin(seed, count)
    x, y = torch.randn(rows, 2, 16 * sixteens).unbind(1)
    assert torch.equal(elementwise.add(x, y), x + y)
    assert torch.equal(elementwise.multiply(x, y), x * y)
    ids = torch.randint(rows, (9,))
    assert torch.equal(elementwise.take(x, ids), x[ids])
    pool, slots = torch.zeros(50, sixteens, 16), torch.randperm(50)[:rows]
    kernels.scatter(pool, slots, y.view(rows, -1, 16))
    assert torch.equal(pool.flatten(1), torch.zeros(50, 16 * sixteens).index_copy(0, slots, y))


@quick
@given(
    seeds,
    threads,
    st.lists(st.tuples(st.integers(1, 40), st.integers(0, 30)), min_size=1, max_size=5),
    st.sampled_from([(1, 16), (3, 48), (4, 64), (2, 80)]),
    st.booleans(),
    st.sampled_from([None, 0, 6, 40]),
)
def test_attention_equals_the_formula(seed, count, sequences, shape, causal, limit):
    begin(seed, count)
    lengths, earlier = np.array(sequences).T
    slots = np.random.default_rng(seed).integers(0, 90, (len(lengths), 70))
    bias = None if limit is None else torch.randn(shape[0], 2 * limit + 1)
    scope = Scope(Layout(lengths, lengths + earlier, slots), causal, bias=bias)
    queries = torch.randn(int(lengths.sum()), 2, *shape)[:, 1] * (1 + 9 * (seed % 2))
    both = torch.randn(90, 2, shape[0] if seed % 3 else 1, shape[1])
    keys, values = both.to(kernels.COMPACT if seed % 5 < 2 else both.dtype).unbind(1)
    expected = attend(queries.double(), keys.double(), values.double(), scope, 0.2)
    result = kernels.attend(queries, keys, values, scope.layout, 0.2, causal, bias)
    assert_close(result, expected.float(), atol=5e-5, rtol=1e-5)


def test_a_compact_pool_rounds_as_pytorch_does_and_never_overflows():
    x = torch.cat([torch.logspace(-12, 12, 32), -torch.logspace(-12, 12, 32)]).view(4, 1, 16)
    pool, most = torch.zeros_like(x, dtype=kernels.COMPACT), torch.finfo(kernels.COMPACT).max
    kernels.scatter(pool, torch.arange(4), x)
    assert torch.equal(pool, x.clamp(-most, most).to(kernels.COMPACT))


def test_arguments_that_would_reach_outside_memory_are_refused():
    x, one = torch.ones(2, 16), np.array([1])
    beyond = kernels.Reach(one, one, np.array([[2]]))
    for call in (
        lambda: kernels.linear(x, torch.ones(4, 32)),
        lambda: kernels.linear(x.half(), torch.ones(4, 16)),
        lambda: kernels.linear(x, torch.ones(4, 16), torch.ones(3)),
        lambda: kernels.linear(torch.ones(16, 2).T, torch.ones(4, 16)),
        lambda: kernels.linear_int8(x, kernels.Int8Matrix(torch.ones(4, 17))),
        lambda: kernels.norm(x, torch.ones(8), None, 1e-5, True),
        lambda: kernels.best(x, 17),
        lambda: elementwise.take(x, torch.tensor([2])),
        lambda: kernels.Int8Table(x).look_up(torch.tensor([-1])),
        lambda: kernels.rescore(x, x, kernels.Int8Table(torch.ones(15, 16)), None, 1),
        lambda: kernels.scatter(torch.ones(2, 1, 16), torch.tensor([0, 2]), x[:, None]),
        lambda: kernels.attend(x[:1, None], x[:, None], x[:, None], beyond, 1, False),
        lambda: kernels.Reach(one, one + 1, np.array([[0]])),
        lambda: kernels.Reach(one, one, np.array([[-1]])),
    ):
        with pytest.raises(ValueError):
            call()


@quick
@given(
    seeds,
    threads,
    st.lists(st.tuples(st.integers(1, 40), st.integers(0, 30)), min_size=1, max_size=5),
    st.sampled_from([(1, 16), (3, 32), (2, 64)]),
    st.booleans(),
)
def test_attentions_gradient_equals_autograds(seed, count, sequences, shape, causal):
    begin(seed, count)
    lengths, extra = np.array(sequences).T
    scope = Scope(Layout.between(lengths, lengths + extra), causal)
    queries = torch.randn(int(lengths.sum()), *shape, requires_grad=True)
    both = torch.randn(int((lengths + extra).sum()), 2, *shape, requires_grad=True)
    upstream = torch.randn_like(queries)
    result = kernels.Attention.apply(queries, *both.unbind(1), scope.layout, 0.2, causal)
    expected = attend(queries.double(), *both.double().unbind(1), scope, 0.2).float()
    gradients = (torch.autograd.grad(y, (queries, both), upstream) for y in (result, expected))
    assert_close(*gradients, atol=2e-5, rtol=1e-5)


@quick
@given(seeds, threads, st.integers(1, 40), st.sampled_from([(1, 32), (3, 64)]))
def test_rotation_and_its_gradient_equal_pytorch(seed, count, tokens, shape):
    begin(seed, count)
    x = torch.randn(tokens, 3, *shape, requires_grad=True)
    turns, upstream = sinusoids(9 * torch.randn(tokens), shape[1]), torch.randn(tokens, *shape)
    result = kernels.rotate(x[:, 1], turns)
    expected = rotate(x[:, 1].double(), turns).float()
    assert_close(result, expected)
    assert_close(*(torch.autograd.grad(y, x, upstream) for y in (result, expected)))


def test_a_copied_layout_owns_its_table():
    original, x = Layout.between(np.array([5, 9]), np.array([5, 9])), torch.randn(14, 1, 16)
    expected, copied = kernels.attend(x, x, x, original, 1, False), copy.deepcopy(original)
    original.table.zero_()
    assert torch.equal(kernels.attend(x, x, x, copied, 1, False), expected)
