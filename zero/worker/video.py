"""Write what an environment renders as MP4 or GIF."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio_ffmpeg
import numpy as np

from zero import storage
from zero.errors import ConfigError, EnvError, FileError
from zero.worker.evaluator import Watcher

DEFAULT_FPS = 30
FORMATS: dict[str, dict[str, Any]] = {
    # H.264 needs even sides.
    ".mp4": {"output_params": ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"]},
    # A palette for each frame lets frames be written as they come. Viewers cannot keep up with over 25 a second.
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "quality": None,
        "output_params": [
            "-vf",
            "fps='min(source_fps,25)':eof_action=pass,split[a][b];[a]palettegen=stats_mode=single[p];"
            "[b][p]paletteuse=new=1:dither=none",
        ],
    },
}


@contextmanager
def filming(env: gym.Env, path: storage.PathLike) -> Iterator[Watcher]:
    """Yields a watcher that adds one frame of `env` to the video each time it is called."""
    options = FORMATS.get(Path(path).suffix.lower())
    if options is None:
        raise ConfigError(f"A video's name must end in {' or '.join(FORMATS)}, not {str(path)!r}.")
    writer: Generator[None, Any] | None = None

    def add_frame(*_: object) -> None:
        nonlocal writer
        frame = _render(env)
        if writer is None:
            size, fps = frame.shape[1::-1], env.metadata.get("render_fps") or DEFAULT_FPS
            writer = imageio_ffmpeg.write_frames(
                str(partial), size, fps=fps, macro_block_size=1, ffmpeg_log_level="error", **options
            )
            next(writer)
        writer.send(frame)

    with storage.replacing(path) as partial:
        try:
            yield add_frame
        finally:
            if writer:
                writer.close()
        if not (partial.exists() and partial.stat().st_size):
            raise FileError(f"ffmpeg could not write {path}.")


def _render(env: gym.Env) -> np.ndarray:
    try:
        frame: object = env.render()
    except NotImplementedError:
        frame = None
    if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.shape[2] in (3, 4)):
        raise EnvError(
            "A video needs render() to return an image of [height, width, 3]. "
            "Let the environment's callable accept render_mode='rgb_array'."
        )
    # Some environments draw in floats from 0 to 1.
    scale = 255 if frame.dtype.kind == "f" and frame.max() <= 1 else 1
    return np.ascontiguousarray(frame[..., :3] * scale, np.uint8)
