"""A window that shows frames at a steady pace."""

import os
import time
from types import ModuleType

from dicegym.common.compiled.jit import Array
from dicegym.common.imports import require
from dicegym.common.notices import warn


def load_pygame() -> ModuleType:
    """Import pygame without its greeting, or raise an error that names the extra to install."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "hide")
    return require("render", "pygame")


def _has_real_display(pygame: ModuleType) -> bool:
    """Return whether the window is on a real screen, so that waiting for a viewer makes sense."""
    return pygame.display.get_driver() not in ("dummy", "offscreen")


class Window:
    """Shows frames in pygame's window, at most `fps` of them per second.

    It holds no pygame object, so that an env with a window can still be copied.
    """

    def __init__(self, fps: float) -> None:
        self.closed = False
        self._pause = 1 / fps
        self._due = 0.0

    def show(self, frame: Array) -> None:
        """Show a frame when it is due. After the user has closed the window, do nothing."""
        if self.closed:
            return
        pygame = load_pygame()
        size = frame.shape[1], frame.shape[0]
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            pygame.display.init()
            pygame.display.set_caption("dicegym")
            screen = pygame.display.set_mode(size)
            if pygame.display.get_driver() == "offscreen":  # SDL falls back to this driver.
                warn("no screen was found, so the game's window cannot be shown")
        if _has_real_display(pygame):
            time.sleep(min(max(self._due - time.monotonic(), 0), self._pause))
        self._due = time.monotonic() + self._pause
        pygame.surfarray.blit_array(screen, frame.swapaxes(0, 1))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def wait_until_closed(self) -> None:
        """Keep the last frame on screen until the user closes the window or presses a key."""
        pygame = load_pygame()
        while not self.closed and _has_real_display(pygame):
            if pygame.event.wait(100).type in (pygame.QUIT, pygame.KEYDOWN):
                break
        self.close()

    def close(self) -> None:
        self.closed = True
        load_pygame().display.quit()
