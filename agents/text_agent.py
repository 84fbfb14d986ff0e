from .text.agent import TextAgent as TextAgent
from .text.counts import Exchange as Exchange
from .text.counts import ReplyCounts as ReplyCounts
