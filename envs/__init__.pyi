from . import qwixx_v0 as qwixx_v0
from . import snowman_v0 as snowman_v0
