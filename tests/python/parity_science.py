"""Lines for complex numbers, linear algebra, Fourier transforms and the rarer layers. See parity.py."""

from parity import Line
from parity_lines import each


def parts(ours, theirs=""):
    """A complex result as two real ones. `z` and `w` are complex."""
    template = "(lambda z, w: (lambda r: (real(r), imag(r)))({}))(complex(x, y), complex(unit, row + 0 * x))"
    return Line(template.format(ours), theirs and template.format(theirs))


COMPLEX = [
    *(parts(f"{name}(z)") for name in "exp expm1 log log1p log2 log10 sqrt square reciprocal".split()),
    *(parts(f"{name}(z)") for name in "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()),
    parts("sign(z)", "sgn(z)"),
    parts("conj(z) * w - z / w + 2j * x"),
    parts("z ** w + z ** 3 + 2 ** w"),
    parts("z @ w.mT + sum(z) + prod(w, axis=1) + mean(z)"),
    parts("where(a, z, w)[picks, ::2]"),
    parts("vecdot(z, w)", "linalg.vecdot(z, w)"),
    parts("cumulative_sum(z, axis=1) + cumulative_prod(w, axis=0)", "cumsum(z, 1) + cumprod(w, 0)"),
    parts("concat([z, w]).at[picks].add(z[0])", "concat([z, w]).index_add(0, picks, z[0].expand(4, 7))"),
    parts(
        "formula('c[i,j] := A[i,k] * conj(B[j,k]) * exp(1j * k)', A=z, B=w)",
        "z * exp(1j * arange(7).to(x)) @ w.mH",
    ),
    Line("abs(complex(x, y)), angle(complex(x, y))"),
]

SPECIAL = [
    *each("{}(x)", "lgamma erfc"),
    # PyTorch's gradient has only 10 digits near 0.
    Line("digamma(x)", "digamma(x + 40) - (1 / (x[..., None] + arange(40))).sum(-1)"),
    Line("erfinv(unit)"),
    Line("sinpi(x), cospi(x)", "sin(torch.pi * x), cos(torch.pi * x)"),
    Line("median(x, axis=1), median(weight, axis=0)", "quantile(x, 0.5, 1), quantile(weight, 0.5, 0)"),
    Line("isclose(x, y, atol=1.0), isclose(special, special)"),
    Line(
        "interp(unit, 2 * four[:2] + asarray([-6, 6]), row[:2])",
        "row[0] + (row[1] - row[0]) * (unit - 2 * four[0] + 6) / (2 * four[1] - 2 * four[0] + 12)",
    ),
]

# Matrices (2, 3, 3), and ones that are positive definite.
_A, _P = "(cube[..., :3] + 3 * eye(3))", "(cube @ cube.mT + eye(3))"
_Z = "(complex(x, y)[:, :3] + 3 * eye(3))"
_H = f"({_Z} @ conj({_Z}).mT)"
LINALG = [
    Line(f"linalg.cholesky({_P}), linalg.cholesky({_P}, upper=True)"),
    Line(f"linalg.solve({_A}, x), linalg.solve({_A}, column[:, 0])"),
    Line(f"linalg.solve_triangular({_A}, x, upper=True)"),
    Line(f"linalg.solve_triangular({_A}[0], cube, upper=False, unitriangular=True)"),
    *each(f"linalg.{{}}({_A})", "inv det slogdet"),
    Line(f"linalg.matrix_power({_A}, 3), linalg.matrix_power({_A}, -2)"),
    Line("(*map(abs, linalg.qr(cube.mT)), *map(abs, linalg.qr(x)))"),
    Line(f"linalg.eigvalsh({_P}), abs(linalg.eigh({_P})[1])"),
    Line("(linalg.svdvals(cube), *map(abs, linalg.svd(weight, full_matrices=False)))"),
    Line("linalg.pinv(x), linalg.pinv(cube.mT), linalg.matrix_rank(x)"),
    *each("linalg.matrix_norm(cube, ord={})", "'fro' 'nuc' 1 -2 torch.inf"),
    *each("linalg.vector_norm(cube, ord={})", "2 1 3 -torch.inf"),
    Line("linalg.cross(x[:, :3], cube[..., :3])", "linalg.cross(x[None, :, :3], cube[..., :3])"),
    Line("linalg.outer(row, four), linalg.trace(x)", "outer(row, four), trace(x)"),
    Line("linalg.diagonal(cube, offset=2)"),
    Line(f"imag(linalg.inv({_Z})), imag(linalg.det({_Z})), imag(linalg.cholesky({_H}))"),
    Line(f"linalg.eigvalsh({_H}), abs(linalg.eigh({_H})[1]), abs(linalg.qr({_Z})[1])"),
    Line("linalg.svdvals(complex(x, y)), imag(linalg.pinv(complex(x, y)))"),
]

FFT = [
    *(
        parts(f"fft.{call}")
        for call in ("fft(z)", "ifft(z, n=12, norm='ortho')", "fftn(z)", "ifftn(z, s=(4, 5))")
    ),
    *(
        parts(f"fft.{call}")
        for call in ("rfft(long, n=320)", "rfft(signal, n=60)", "ihfft(x) * 1", "rfftn(image)")
    ),
    Line("fft.irfft(complex(x, y)), fft.irfft(complex(x, y), n=45), fft.hfft(complex(x, y), norm='forward')"),
    Line("fft.irfftn(complex(x, y)), fft.fftshift(x), fft.ifftshift(x)"),
    Line("abs(fft.fft(signal, n=67, axis=1))", "abs(fft.fft(signal, n=67, dim=1))"),
    Line(
        "abs(fft.stft(signal[0], 8, hop_length=3, window=row))",
        "abs(stft(signal[0], 8, 3, 7, row, return_complex=True))",
    ),
]

_GRID, _CLOUD = "1.2 * kernel[:2, :, :, 0]", "0.7 * volume[..., :2, :]"
_MISS = "(positive_x / 2 * F.sigmoid(-x) + (1 - positive_x / 2) * F.sigmoid(x))"
_TURNS = "exp(1j * arange(3).to(x)[:, None] * 100 ** (-arange(3).to(x) / 3))"
LAYERS = [
    Line("F.unfold(image, 3), F.unfold(image[0], (2, 3), (2, 1), 1, (3, 2))"),
    Line("F.fold(signal, (4, 8), 2), F.fold(signal[0], (6, 8), 2, (2, 1), (1, 0), (2, 1))"),
    *(
        Line(f"F.grid_sample(image, {_GRID}, '{mode}', '{padding}', {corners})")
        for mode, padding, corners in [
            ("bilinear", "zeros", False),
            ("bilinear", "reflection", True),
            ("nearest", "border", False),
            ("bicubic", "reflection", False),
        ]
    ),
    Line(f"F.grid_sample(volume, {_CLOUD}, padding_mode='border', align_corners=False)"),
    Line("F.lp_pool1d(signal, 2, 4, 3, True), F.lp_pool2d(abs(image), 1.5, 2), F.lp_pool3d(volume, 4, 2)"),
    Line("F.alpha_dropout(x), F.alpha_dropout(x, 1.0, True)"),
    Line("F.bilinear(x[:, :3], y, cube, four[:2])"),
    Line("F.weight_norm(cube, column, 1)", "cube * column / cube.norm(dim=(0, 2), keepdim=True)"),
    *each("F.embedding_bag(small, weight.mT, mode='{}', padding_idx=2)", "sum mean max"),
    *each("F.embedding_bag(small[0], weight.mT, asarray([0, 2, 2, 5]), mode='{}')", "mean max"),
    Line(
        "F.embedding_bag(small[0], weight.mT, asarray([0, 2, 7]), mode='sum', per_sample_weights=row, "
        "include_last_offset=True)"
    ),
    Line(
        "F.rotary_embedding(x, base=100, interleaved=True, features=6)",
        f"cat([view_as_real(complex(x[:, :6:2], x[:, 1::2]) * {_TURNS}).flatten(1), x[:, 6:]], 1)",
    ),
    Line(
        "F.rotary_embedding(x[:, :6], base=100)",
        f"view_as_real(complex(x[:, :3], x[:, 3:6]) * {_TURNS}).mT.flatten(1)",
    ),
    Line("F.focal_loss(x, labels, 1.5)", "F.nll_loss((1 - x.softmax(1)) ** 1.5 * x.log_softmax(1), labels)"),
    Line("F.focal_loss(x, positive_x / 7, 0.0)", "F.cross_entropy(x, positive_x / 7)"),
    Line(
        "F.binary_focal_loss(x, positive_x / 2, alpha=0.25, reduction='none')",
        f"(0.75 - positive_x / 4) * {_MISS} ** 2 * "
        "F.binary_cross_entropy_with_logits(x, positive_x / 2, reduction='none')",
    ),
    Line("F.dice_loss(unit, a)", "mean(1 - (2 * (unit * a).sum(1) + 1) / ((unit * unit + a).sum(1) + 1))"),
    *(
        Line(f"F.ctc_loss(F.log_softmax(reshape(tower, (7, 2, 4)), -1), {rest})")
        for rest in (
            "asarray([[1, 1, 3], [2, 3, -1]]), asarray([7, 5]), asarray([3, 2])",
            "asarray([1, 1, 0]), asarray([6, 3]), asarray([3, 0]), 2, 'none'",
            "asarray([[1, 1, 3], [2, 3, 1]]), asarray([3, 3]), asarray([3, 3]), 0, 'sum', True",
        )
    ),
]

SCIENCE = COMPLEX + SPECIAL + LINALG + FFT + LAYERS
