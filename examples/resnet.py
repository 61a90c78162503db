"""ResNet-18 and ResNet-50, with the parameter names of torchvision and timm, so their weights load.

python resnet.py --depth 50 --precision bfloat16
python resnet.py --weights model.safetensors
"""

import argparse
import time
from itertools import pairwise

import weft as wf
from weft import Tensor, nn, optim
from weft.nn import functional as F

#: The kernel sizes in a block, how much wider its result is than its inside, and the blocks in each stage.
DESIGNS = {18: ((3, 3), 1, (2, 2, 2, 2)), 50: ((1, 3, 1), 4, (3, 4, 6, 3))}


def convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


class Block(nn.Module):
    """Convolutions `conv1`, `conv2`, ..., each with its batch norm, added to the input."""

    def __init__(self, kernels: tuple[int, ...], inputs: int, width: int, outputs: int, stride: int) -> None:
        self.length = len(kernels)
        channels = pairwise([inputs, *[width] * (self.length - 1), outputs])
        for i, (kernel, (before, after)) in enumerate(zip(kernels, channels, strict=True)):
            step = stride if i == kernels.index(3) else 1
            setattr(self, f"conv{i + 1}", convolution(before, after, kernel, step))
            setattr(self, f"bn{i + 1}", nn.BatchNorm2d(after))
        self.downsample = nn.Sequential()
        if stride != 1 or inputs != outputs:
            self.downsample = nn.Sequential(convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for i in range(1, self.length + 1):
            y = getattr(self, f"bn{i}")(getattr(self, f"conv{i}")(y))
            y = F.relu(y if i < self.length else y + self.downsample(x))
        return y


class ResNet(nn.Module):
    def __init__(self, depth: int, classes: int = 1000) -> None:
        kernels, expansion, stages = DESIGNS[depth]
        self.conv1 = convolution(3, 64, 7, 2)
        self.bn1 = nn.BatchNorm2d(64)
        channels = 64
        for stage, count in enumerate(stages):
            blocks, width = nn.Sequential(), 64 << stage
            for i in range(count):
                blocks.append(Block(kernels, channels, width, width * expansion, 2 if stage and not i else 1))
                channels = width * expansion
            setattr(self, f"layer{stage + 1}", blocks)
        self.fc = nn.Linear(channels, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(images))), 3, stride=2, padding=1)
        for stage in range(1, 5):
            x = getattr(self, f"layer{stage}")(x)
        return self.fc(F.adaptive_avg_pool2d(x, 1)[:, :, 0, 0])


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits a ResNet to one batch of random images.")
    parser.add_argument("--depth", type=int, choices=DESIGNS, default=18)
    parser.add_argument("--weights", help="a safetensors file, such as that of timm/resnet18.a1_in1k")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--size", type=int, default=224, help="of an image, in pixels")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    model = ResNet(args.depth)
    if args.weights:
        model.load_state_dict(wf.load(args.weights))
    sgd = optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    trainer = wf.Trainer(model, lambda x, y: F.cross_entropy(model(x), y), sgd, args.device, args.precision)
    images = wf.random.normal((args.batch_size, 3, args.size, args.size))
    labels = wf.random.integers((args.batch_size,), 0, 1000)
    loader = wf.data.Loader((images, labels), batch_size=args.batch_size)

    first = trainer.fit(loader).loss[0]
    start = time.perf_counter()
    last = trainer.fit(loader, epochs=args.steps).loss[-1]
    milliseconds = 1e3 * (time.perf_counter() - start) / args.steps
    print(f"loss: {first:.4f} at first, {last:.4f} at last; {milliseconds:.1f} ms a step on {trainer.device}")


if __name__ == "__main__":
    main()
