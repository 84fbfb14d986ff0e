"""The user's own module that the stored run names. Its digest is in the stored files."""

import dicegym


class Anchored(dicegym.train.IPPO):
    """Its frozen copy and its count of updates are state that a checkpoint must keep."""

    updates = 0

    def after_update(self):
        self.updates += 1
        self.logger.record("metrics/updates", self.updates)

    def extra_agents(self):
        return {"anchor": self.policy_copy("anchor")}
