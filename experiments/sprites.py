"""Draw 24x48 RGBA sprites of three classes, with random proportions, poses and colours.

python -m experiments.sprites sprites/
"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

SIZE, CLASSES, OUTLINE = (24, 48), ("archer", "knight", "wizard"), "#1e1428"
SKIN_COLORS = ("#ffd5aa", "#e0a070", "#9a6038")
CLOTH_COLORS = ("#c83232", "#3264d2", "#32a046", "#9646c8", "#e6a528")


def draw_sprite(name: str, rng: random.Random) -> Image.Image:
    figure = Image.new("RGBA", SIZE)
    draw = ImageDraw.Draw(figure)
    skin, cloth, trim = rng.choice(SKIN_COLORS), *rng.sample(CLOTH_COLORS, 2)
    x, neck, waist = rng.randint(10, 12), rng.randint(17, 21), rng.randint(30, 35)
    half_width, stride, hand = rng.randint(3, 5), rng.randint(2, 5), rng.randint(22, 31)
    for side in (-1, 1):
        draw.line([x + 2 * side, waist, x + stride * side, 46], "#5a4632", 3)
        draw.line([x + half_width * side, neck + 2, x + 8 * side, hand], skin, 2)
    draw.rectangle([x - half_width, neck, x + half_width, waist], cloth)
    draw.ellipse([x - 4, neck - 9, x + 4, neck], skin)
    draw.point([x - 2, neck - 4, x + 2, neck - 4], OUTLINE)
    if name == "archer":
        draw.chord([x - 4, neck - 10, x + 4, neck - 2], 180, 360, trim)
        draw.arc([x + 2, hand - 10, x + 10, hand + 10], 270, 90, "#b47832", 2)
    elif name == "knight":
        draw.rectangle([x - 4, neck - 10, x + 4, neck - 6], "#b4bec8")
        draw.line([x + 8, hand, x + 8, hand - rng.randint(12, 18)], "#f0f5ff", 2)
        draw.ellipse([x - 9, hand - 4, x - 2, hand + 5], trim)
    else:
        draw.polygon([x - 6, neck - 7, x + 6, neck - 7, x + rng.randint(-3, 3), neck - 16], trim)
        draw.polygon([x - 3, neck + 4, x + 3, neck + 4, x + 7, 44, x - 7, 44], cloth)
    sprite = Image.new("RGBA", SIZE)
    sprite.paste(OUTLINE, mask=figure.getchannel("A").filter(ImageFilter.MaxFilter(3)))
    return Image.alpha_composite(sprite, figure)


def write_sprites(directory: Path, count: int = 1500) -> Path:
    rng = random.Random(0)
    for index in range(count):
        name = CLASSES[index % len(CLASSES)]
        (directory / name).mkdir(parents=True, exist_ok=True)
        draw_sprite(name, rng).save(directory / name / f"{index:04d}.png")
    return directory


if __name__ == "__main__":
    write_sprites(Path(sys.argv[1]))
