from nfs_torch.model.losses import mse


class Failing:
    """A loss that counts its calls down, and calls ``fault`` when they run out."""

    def __init__(self, calls=-1, fault=None):
        self.calls, self.fault = calls, fault

    def __call__(self, output, target):
        self.calls -= 1
        if self.calls == 0:
            self.fault()
        return mse(output, target)
