"""The lines for convolution, pooling, resampling and the normalisation of channels."""

from parity import Line

_INPUTS = {1: "signal", 2: "image", 3: "volume"}
_KERNELS = {1: "kernel[..., 0, 0]", 2: "kernel[..., 0]", 3: "kernel"}
_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}


def _in_each_rank(*patterns):
    return [
        Line(pattern.format(n=n, x=x, w=_KERNELS[n], linear=_MODES[n]))
        for pattern in patterns
        for n, x in _INPUTS.items()
    ]


SPATIAL_FUNCTIONS = [
    *_in_each_rank(
        "F.conv{n}d({x}, {w}, four, stride=2, padding=1, groups=2)",
        "F.conv_transpose{n}d({x}, {w}, four, stride=2, padding=1, output_padding=1, groups=2)",
        "F.max_pool{n}d({x}, 3, stride=2, padding=1, ceil_mode=True)",
        "F.avg_pool{n}d({x}, 3, stride=2, padding=1, ceil_mode=True)",
        "F.adaptive_max_pool{n}d({x}, 3)",
        "F.adaptive_avg_pool{n}d({x}, 4)",
        "F.interpolate({x}, scale_factor=1.7, mode='{linear}')",
    ),
    Line(
        "F.relu(0.5 * F.conv2d(image, kernel[..., 0], padding='same', groups=2)"
        " - 2 * image + four[:, None, None])"
    ),
    Line("F.conv2d(image[0, :2], kernel[..., 0], padding='same', dilation=(1, 2))"),
    Line("F.conv2d(image, kernel[:, :1, ..., 0], stride=(3, 2), dilation=2, padding=(0, 3), groups=4)"),
    Line("F.conv_transpose2d(image, kernel[..., 0], padding=(3, 0), output_padding=1, dilation=2)"),
    Line(
        "F.max_pool2d(floor(image) + (image - stop_gradient(image)), 2)",
        "F.max_pool2d(floor(image) + (image - image.detach()), 2)",
    ),
    Line("F.max_pool2d(image, (5, 2), stride=(1, 2), dilation=(1, 2))"),
    Line("F.max_pool1d(special[None], 2, stride=1)"),
    Line("F.avg_pool2d(image, (2, 3), stride=(3, 1), padding=1, count_include_pad=False)"),
    Line("F.adaptive_avg_pool2d(image, 1)"),
    Line("F.interpolate(image, scale_factor=2), F.interpolate(image, size=(10, 4))"),
    Line("F.interpolate(image, size=(3, 11), mode='bilinear', align_corners=True)"),
    Line("F.pixel_shuffle(image, 2)"),
    Line("F.pixel_unshuffle(image[:, :, 1:], 3)"),
    Line("F.batch_norm(image, None, None, four, cos(four), training=True)"),
    Line("F.batch_norm(x, None, None, training=True, eps=0.1)"),
    Line("F.instance_norm(volume, weight=four)"),
    Line("F.group_norm(image, 2, four, cos(four))"),
    Line("F.rms_norm(cube, (7,), row), F.rms_norm(cube, (3, 7), eps=0.1)"),
]

#: Each with the name of its input.
SPATIAL_LAYERS = [
    *zip(
        _in_each_rank(
            "Conv{n}d(4, 6, 2, stride=2, padding=1, groups=2, padding_mode='reflect')",
            "ConvTranspose{n}d(4, 2, 3, stride=2, padding=1, groups=2)",
            "MaxPool{n}d(2)",
            "AvgPool{n}d(2)",
            "AdaptiveMaxPool{n}d(2)",
            "AdaptiveAvgPool{n}d(2)",
            "BatchNorm{n}d(4)",
            "InstanceNorm{n}d(4, affine=True, track_running_stats=True)",
        ),
        8 * [*_INPUTS.values()],
        strict=True,
    ),
    (Line("Conv2d(4, 3, (2, 3), padding='same', bias=False, padding_mode='replicate')"), "image"),
    (Line("Conv2d(4, 3, 3, padding=2, padding_mode='circular')"), "image"),
    (Line("BatchNorm1d(7, momentum=None, affine=False)"), "x"),
    (Line("BatchNorm2d(4, track_running_stats=False)"), "image"),
    (Line("InstanceNorm1d(3)"), "x"),
    (Line("GroupNorm(2, 4)"), "volume"),
    (Line("Sequential(LPPool2d(2, 2), Unfold(2, padding=1), Fold((3, 3), 2, padding=1))"), "image"),
    (Line("LPPool1d(2, 3, 2)"), "signal"),
    (Line("LPPool3d(2, 2)"), "volume"),
    (Line("AlphaDropout(0.0)"), "x"),
    (Line("RMSNorm(7)"), "cube"),
    (Line("Upsample(scale_factor=(2, 3))"), "image"),
    (Line("Sequential(PixelShuffle(2), PixelUnshuffle(2))"), "image"),
]
