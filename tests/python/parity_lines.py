"""A line for each array function and each function of nn.functional. See parity.py."""

from parity import Line


def each(template, names):
    """Functions that PyTorch spells the same way."""
    return [Line(template.format(name)) for name in names.split()]


ELEMENTWISE = [
    *each("{}(x)", "abs negative positive square reciprocal exp expm1 erf atan asinh"),
    *each("{}(x)", "sin cos tan sinh cosh tanh"),
    *each("{}(ties)", "abs sign ceil floor trunc round"),
    *each("{}(positive_x)", "sqrt log log2 log10"),
    *each("{}(unit)", "asin acos atanh log1p"),
    Line("acosh(positive_x + 1)"),
    *each("{}(special)", "isfinite isinf isnan signbit exp log sqrt tanh"),
    *each("{}(x, row)", "add subtract multiply divide remainder maximum minimum"),
    *each("{}(x, row)", "atan2 copysign hypot logaddexp"),
    Line("pow(positive_x, row)"),
    Line("x ** 11 + positive_x ** -3 + ties ** 6"),
    Line("floor_divide(x, row)", "div(x, row, rounding_mode='floor')"),
    Line("nextafter(x, row) - x > 0"),
    Line("maximum(ties, 1.5)", "maximum(ties, tensor(1.5))"),
    Line("minimum(special, 0.5)", "minimum(special, tensor(0.5))"),
    Line("equal(ties, 1.5)", "eq(ties, 1.5)"),
    *each("{}(ties, 1.5)", "not_equal less less_equal greater greater_equal"),
    Line("logical_not(a)"),
    *each("{}(a, b)", "logical_and logical_or logical_xor"),
    Line("bitwise_invert(i)", "bitwise_not(i)"),
    *each("{}(i, j)", "bitwise_and bitwise_or bitwise_xor floor_divide remainder"),
    *each("{}(i, small)", "bitwise_left_shift bitwise_right_shift pow"),
    Line("divide(i, j)"),
    Line("where(a, x, row)"),
    Line("clip(x, min=-0.5, max=1.5)"),
    # On a bound, PyTorch's gradient depends on its version.
    Line("clip(ties, min=-0.5, max=1.5)", "where(ties < -0.5, -0.5, where(ties > 1.5, 1.5, ties))"),
    Line("clip(x, max=row)"),
    Line("stop_gradient(x) * x", "x.detach() * x"),
    # Operators, with a number on either side.
    Line("(x + column) * scalar - 2 / y"),
    Line("(1 - x) ** 3 + 2 ** -y + (+x)"),
    Line("i // 3, 7 // j, i % 3, 7 % j, i << 2, i >> 1"),
    Line("(~a & b) | (a ^ b)"),
    Line("i == j, i != j, i < j, i <= j, i > j, i >= j"),
]

REDUCTIONS = [
    *each("{}(x)", "sum prod mean argmax argmin"),
    *each("{}(cube, axis=(0, -1), keepdims=True)", "sum mean"),
    *each("{}(nothing, axis=0)", "sum prod"),
    Line("sum(long, axis=1)"),
    Line("sum(a, axis=0)"),
    Line("prod(ties, axis=0)"),
    Line("max(ties, axis=1)", "amax(ties, 1)"),
    Line("min(ties)"),
    Line("max(special)"),
    Line("argmax(ties, axis=1, keepdims=True)"),
    Line("argmin(ties, axis=0)"),
    Line("logsumexp(100 * x, axis=1)"),
    Line("var(long)", "var(long, correction=0)"),
    Line("std(x, axis=0, correction=1)"),
    *each("{}(a, axis=0)", "any all"),
    Line("count_nonzero(ties, axis=1)"),
    Line("cumulative_sum(x, axis=1)", "cumsum(x, 1)"),
    Line("cumulative_sum(row, include_initial=True)", "F.pad(cumsum(row, 0), (1, 0))"),
    Line("cumulative_prod(ties, axis=0)", "cumprod(ties, 0)"),
    Line("diff(x, n=2, prepend=column)"),
    Line("matmul(x, weight.T)"),
    Line("cube @ tower"),
    Line("row @ weight.mT, x @ row"),
    Line("nothing.T @ nothing"),
    Line("tensordot(cube, x)"),
    Line("tensordot(cube, tower, axes=([0, 2], [0, 2]))", "tensordot(cube, tower, [[0, 2]] * 2)"),
    Line("vecdot(cube, row)", "linalg.vecdot(cube, row)"),
    Line("einsum('bik,jk->bji', cube, weight)"),
    Line(
        "formula('d[i] := min(j: sum(k: abs(A[i,k] - B[j,k])))', A=x, B=weight)",
        "cdist(x, weight, 1).amin(1)",
    ),
]

CREATION = [
    *each("{}((2, 3))", "zeros ones"),
    Line("empty((2, 3))", "zeros(2, 3)"),
    Line("full((2, 3), 7)"),
    *each("{}(x)", "zeros_like ones_like"),
    Line("empty_like(i)", "zeros_like(i)"),
    Line("full_like(x, 0.1)"),
    Line("asarray([[1.5, 2], [3, 4]])"),
    Line("asarray(x, dtype=float32)", "x.float()"),
    Line("astype(x, float16)", "x.half()"),
    Line("astype(3 * x, int32), astype(ties, bool)", "(3 * x).int(), ties.bool()"),
    Line("arange(9, -4, -3)"),
    Line("arange(0, 1, 0.3, dtype=float64)"),
    Line("linspace(-1, 2, 7, dtype=float64)"),
    Line("linspace(0, 1, 5, endpoint=False)", "linspace(0, 1, 6)[:-1]"),
    Line("eye(3, 4, k=1)", "eye(4)[1:]"),
    Line("tril(cube, k=1)", "tril(cube, 1)"),
    Line("triu(x, k=-1)", "triu(x, -1)"),
    Line("meshgrid(row, four)", "meshgrid(row, four, indexing='xy')"),
    Line("meshgrid(row, four, indexing='ij')"),
    Line("one_hot(picks, 4)", "F.one_hot(picks, 4).float()"),
]

MANIPULATION = [
    Line("reshape(cube, (7, -1))"),
    Line("reshape(x.T, (-1,))"),
    Line("expand_dims(x, axis=-2)", "unsqueeze(x, -2)"),
    Line("squeeze(tower, axis=1)"),
    Line("permute_dims(cube, (2, 0, 1))", "permute(cube, (2, 0, 1))"),
    Line("moveaxis(tower, (0, 1), (-1, 0))"),
    Line("matrix_transpose(cube)", "cube.mT"),
    Line("broadcast_to(column, (2, 3, 7))"),
    Line("broadcast_arrays(row, column)", "broadcast_tensors(row, column)"),
    Line("concat([x, nothing, weight])"),
    Line("concat([x, row], axis=None)", "concat([x.flatten(), row])"),
    Line("stack([x, y], axis=-1)"),
    Line("unstack(cube, axis=1)", "unbind(cube, 1)"),
    Line("split(cube, 3, axis=1)", "tensor_split(cube, 3, 1)"),
    Line("split(x, [2, 2, -1, 9], axis=-1)", "tensor_split(x, [2, 2, -1, 9], -1)"),
    Line("split(i, [2])", "tensor_split(i, [2])"),
    Line(
        "split(signal, [0, 1, 3, 5, 8, 9, 9, 15, 19], 2)[:-3]",
        "tensor_split(signal, [0, 1, 3, 5, 8, 9, 9, 15, 19], 2)[:-3]",
    ),
    Line("flip(cube, axis=(0, 2))", "flip(cube, (0, 2))"),
    Line("roll(x, 9)"),
    Line("roll(cube, (1, -2), axis=(1, 2))", "roll(cube, (1, -2), (1, 2))"),
    Line("repeat(x, 2, axis=1)", "repeat_interleave(x, 2, 1)"),
    Line("repeat(four, picks)", "repeat_interleave(four, picks)", eager_only=True),
    Line("tile(x, (2, 1, 2))"),
    Line("pad(x, ((1, 0), (2, 3)), constant_values=0.5)", "F.pad(x, (2, 3, 1, 0), value=0.5)"),
    Line("pad(x, ((0, 0), (2, 3)), mode='edge')", "F.pad(x, (2, 3), 'replicate')"),
    Line("pad(x, ((0, 0), (2, 3)), mode='reflect')", "F.pad(x, (2, 3), 'reflect')"),
    Line("pad(x, ((0, 0), (2, 3)), mode='wrap')", "F.pad(x, (2, 3), 'circular')"),
    Line("pad(four, ((2, 1),), mode='symmetric')", "four[[1, 0, 0, 1, 2, 3, 3]]"),
]

INDEXING = [
    Line("x[1, -2]"),
    Line("cube[:, 1:, 1:6:2]"),
    Line("cube[..., None, -1]"),
    Line("x[5:]"),
    Line("x[::-1, 5:0:-2]", "flip(x, (0,))[:, [5, 3, 1]]"),
    Line("x[picks - 1]"),
    Line("cube[:, picks, picks + 3]"),
    Line("cube[picks % 2, :, picks]"),
    Line("x[a]", eager_only=True),
    Line("cube[:, a]", eager_only=True),
    Line("take(x, picks, axis=1)", "index_select(x, 1, picks)"),
    Line("take_along_axis(x, small, axis=1)", "gather(x, 1, small)"),
    Line("nonzero(ties)", "nonzero(ties, as_tuple=True)", eager_only=True),
    Line("x.at[1].set(row)", "select_scatter(x, row, 0, 1)"),
    Line("x.at[:, 1::2].set(column)", "slice_scatter(x, column.expand(3, 3), 1, 1, 7, 2)"),
    Line("x.at[:, ::2].add(four)", "x.index_add(1, arange(0, 7, 2), four.expand(3, 4))"),
    Line("x.at[picks].set(weight)", "weight[[1, 3, 2]]"),
    Line("x.at[picks].add(weight)", "x.index_add(0, picks, weight)"),
    Line("x.at[picks, picks].add(scalar)", "x.index_put((picks, picks), scalar, True)"),
    Line("x.at[picks].max(weight)", "x.scatter_reduce(0, picks[:, None].expand(4, 7), weight, 'amax')"),
    Line("x.at[picks].min(weight)", "x.scatter_reduce(0, picks[:, None].expand(4, 7), weight, 'amin')"),
    Line("x.at[1].max(row)", "select_scatter(x, maximum(x[1], row), 0, 1)"),
    Line("x.at[a].min(0.5)", "where(a, clip(x, max=0.5), x)"),
    Line("x.at[a].set(0)", "x.masked_fill(a, 0)"),
]

_UNIQUE = "unique(i, return_inverse=True, return_counts=True)"
_FIRST = "(i.reshape(-1, 1) == unique(i)).int().argmax(0)"
SORTING = [
    Line("sort(ties)", "sort(ties, stable=True).values"),
    Line("sort(long, descending=True)", "sort(long, descending=True, stable=True).values"),
    Line("argsort(ties, axis=0, descending=True, stable=True)"),
    Line("argsort(special, stable=True)"),
    Line("top_k(x, 2).values", "topk(x, 2).values"),
    Line("associative_scan(add, long, axis=-1)", "cumsum(long, -1)"),
    Line("searchsorted(ascending, x)"),
    Line("searchsorted(ascending, ascending, side='right')"),
    Line("searchsorted(row, x, sorter=argsort(row))"),
    Line("unique_values(i)", "unique(i)", eager_only=True),
    Line("unique_counts(i)", "unique(i, return_counts=True)", eager_only=True),
    Line("unique_inverse(i)", "unique(i, return_inverse=True)", eager_only=True),
    Line("unique_all(i)", f"[unique(i), {_FIRST}, *{_UNIQUE}[1:]]", eager_only=True),
]

FUNCTIONAL = [
    Line("F.linear(cube, weight, four)"),
    Line("F.linear(row, weight)"),
    Line("F.relu(ties)"),
    *each("F.{}(5 * x)", "sigmoid gelu softplus"),
    Line("F.gelu(x, approximate='tanh')"),
    Line("F.softplus(x, beta=3)"),
    Line("F.softmax(long)", "F.softmax(long, -1)"),
    Line("F.softmax(cube, axis=1)", "F.softmax(cube, 1)"),
    Line("F.softmax(cube, axis=(1, 2))", "F.softmax(cube.flatten(1), 1).reshape(cube.shape)"),
    Line("F.log_softmax(cube, axis=(-1, 0))", "cube - cube.logsumexp((0, 2), keepdim=True)"),
    Line("F.log_softmax(30 * x, axis=0)", "F.log_softmax(30 * x, 0)"),
    Line("F.layer_norm(cube, (3, 7))"),
    Line("F.layer_norm(x, (7,), weight=row, bias=ascending, eps=0.1)"),
    Line("F.dropout(x, p=0.3, training=False), F.dropout(x, p=0.0), F.dropout(x, p=1.0)"),
    Line("F.dropout1d(cube, training=False), F.dropout2d(image, p=0.0), F.dropout3d(volume, p=1.0)"),
    Line("F.normalize(cube), F.normalize(x, eps=3.0)"),
    *each("F.normalize(ties, {}, 0)", "1 3 torch.inf"),
    Line("F.normalize(cube, 0.5, axis=(0, -1))", "F.normalize(cube, 0.5, (0, -1))"),
    Line("F.cosine_similarity(x, y), F.cosine_similarity(x, column), F.cosine_similarity(row, x)"),
    Line("F.cosine_similarity(x[:, None], weight, axis=-1)", "F.cosine_similarity(x[:, None], weight, -1)"),
    *each("F.mse_loss(x, y, reduction='{}')", "mean sum none"),
    *each("F.cross_entropy(x, labels, reduction='{}')", "mean sum none"),
    Line(
        "F.cross_entropy(x, labels, weight=abs(stop_gradient(row)), ignore_index=3)",
        "F.cross_entropy(x, labels, weight=abs(row.detach()), ignore_index=3)",
    ),
    Line("F.cross_entropy(x, labels, label_smoothing=0.2)"),
    Line("F.cross_entropy(x, positive_x / 7)"),
    Line("F.cross_entropy(cube, small[:2] % 3)"),
]

ACTIVATIONS = [
    *each("F.{}(4 * x)", "leaky_relu elu celu selu silu mish logsigmoid softsign tanhshrink hardswish"),
    # Multiples of 1/2 land on every kink.
    *each("F.{}(ties)", "leaky_relu elu hardtanh hardshrink softshrink"),
    Line("F.relu6(4 * ties), F.hardswish(2 * ties), F.hardswish(-2 * ties)"),
    # PyTorch's hardsigmoid has a float32 slope.
    Line("F.hardsigmoid(2 * ties)", "F.relu6(2 * ties + 3) / 6"),
    Line("F.leaky_relu(x, 0.3), F.elu(x, 0.5), F.celu(x, 0.5), F.hardtanh(x, -0.5, 1.5)"),
    Line("F.hardshrink(x, 1.0), F.softshrink(x, 1.0)"),
    Line("F.prelu(cube, column[:, 0]), F.prelu(row, four[:1])"),
    Line("F.glu(tower), F.glu(cube, 0), F.softmin(cube, 1)"),
    Line("F.embedding(small, weight.mT), F.embedding(picks, weight, padding_idx=-2)"),
]

_SIGNS = "a * 2 - 1"
LOSSES = [
    *each("F.l1_loss(x, y, reduction='{}')", "mean sum none"),
    Line("F.l1_loss(x, y, weight=positive_x)"),
    Line("F.huber_loss(x, y), F.huber_loss(x, y, 'none', 0.5, positive_x)"),
    Line("F.smooth_l1_loss(x, y), F.smooth_l1_loss(x, y, beta=0.5), F.smooth_l1_loss(x, y, beta=0.0)"),
    Line("F.binary_cross_entropy(F.sigmoid(x), positive_x / 2)"),
    Line(
        "F.binary_cross_entropy(F.sigmoid(x), positive_x / 2, labels[:, None] / 4, reduction='none')",
        "F.binary_cross_entropy(F.sigmoid(x), positive_x / 2, labels[:, None].to(x) / 4, reduction='none')",
    ),
    Line("F.binary_cross_entropy_with_logits(30 * ties, positive_x / 2, reduction='none')"),
    Line("F.binary_cross_entropy_with_logits(x, positive_x / 2, labels[:, None], pos_weight=small[0])"),
    *each("F.nll_loss(x, labels, reduction='{}')", "mean sum none"),
    Line(
        "F.nll_loss(cube, small[:2] % 3, labels + 1.0, ignore_index=1)",
        "F.nll_loss(cube, small[:2] % 3, labels.to(cube) + 1, ignore_index=1)",
    ),
    Line("F.nll_loss(row, labels[0])"),
    *each("F.kl_div(x, positive_x, reduction='{}')", "batchmean sum none"),
    Line("F.kl_div(x, y, reduction='sum', log_target=True)"),
    Line("F.poisson_nll_loss(x, positive_x), F.poisson_nll_loss(positive_x, 3 * abs(y), False, True)"),
    Line(
        f"F.hinge_embedding_loss(x, {_SIGNS}), F.hinge_embedding_loss(ties, {_SIGNS}, 1.25, reduction='none')"
    ),
    Line(f"F.margin_ranking_loss(x, y, {_SIGNS}), F.margin_ranking_loss(ties, 0 * x, {_SIGNS}, 0.25)"),
    Line("F.multi_margin_loss(x, labels), F.multi_margin_loss(row, labels[0], reduction='sum')"),
    Line(
        "F.multi_margin_loss(x, labels, 2, 0.5, small[0], reduction='none')",
        "F.multi_margin_loss(x, labels, 2, 0.5, small[0].to(x), reduction='none')",
    ),
]

ATTENTION = [
    Line(f"F.scaled_dot_product_attention({arguments})")
    for arguments in (
        "cube, weight, weight[:, :5]",
        "cube, x, y, is_causal=True, scale=0.7",
        "cube, weight, weight, attn_mask=a[:, :4]",
        "cube, weight, weight, attn_mask=x[:1, :4]",
        "x, y, y, dropout_p=1.0",
        "weight[:, None], cube, cube[..., :2], enable_gqa=True",
    )
]

#: These round, so float32 has arithmetic of its own to test.
ARITHMETIC = ELEMENTWISE + REDUCTIONS + FUNCTIONAL + ACTIVATIONS + LOSSES + ATTENTION
MOVEMENT = CREATION + MANIPULATION + INDEXING + SORTING
