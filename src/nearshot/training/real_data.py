"""Episodes cut from a user's encoded rows."""

import torch
from torch import Generator, Tensor
from torch.nn.utils.rnn import pad_sequence

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Shape
from nearshot.training.task import Task, distinct


class _Pools:
    """Rows in pools, to be drawn from without replacement."""

    def __init__(self, pool_of_row: Tensor) -> None:
        sizes = pool_of_row.unique(return_counts=True)[1]
        members = pool_of_row.argsort(stable=True).split(sizes.tolist())
        self.rows, self.sizes = pad_sequence(list(members), True, -1), sizes

    def draw(self, pools: Tensor, count: int, generator: Generator) -> Tensor:
        """`count` rows of each pool. A pool that is too small starts again from its first."""
        rows = self.rows[pools]
        order = (torch.rand(rows.shape, generator=generator) + (rows < 0)).argsort(dim=-1)
        return rows.gather(-1, order.gather(-1, torch.arange(count) % self.sizes[pools][..., None]))


class ClassEpisodes(Task):
    """A few classes at a time, numbered anew in each episode, with equally many rows of each."""

    def __init__(self, x: Tensor, labels: Tensor, ways: int) -> None:
        super().__init__()
        self.x, self.pools, self.ways = x, _Pools(labels), ways

    @property
    def shape(self) -> Shape:
        return Shape(self.x.shape[1], self.ways)

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        """Both counts are rounded down to whole rows for each class, but not to none."""
        shots, asked = max(1, n_context // self.ways), max(1, n_query // self.ways)
        classes = distinct(batch, self.ways, len(self.pools.sizes), generator)
        rows = self.pools.draw(classes, shots + asked, generator).mT.flatten(1)
        y = simplex_codes(
            torch.arange(self.ways).repeat(batch, shots + asked), self.ways, self.x.dtype
        )
        return Episode.split(self.x[rows], y, shots * self.ways)


class GroupEpisodes(Task):
    """Each episode is the rows of one group, such as a school or a patient."""

    def __init__(self, x: Tensor, y: Tensor, groups: Tensor) -> None:
        super().__init__()
        self.x, self.y, self.pools = x, y, _Pools(groups)

    @property
    def shape(self) -> Shape:
        return Shape(self.x.shape[1], self.y.shape[1])

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        """Groups with no rows to spare are passed over. A small one repeats its queries."""
        spare = (self.pools.sizes - n_context).clamp_min(0)
        groups = torch.multinomial(
            spare.clamp_max(n_query).double(), batch, True, generator=generator
        )
        rows = self.pools.draw(groups, n_context + n_query, generator)
        queries = rows.gather(1, n_context + torch.arange(n_query) % spare[groups, None])
        rows = torch.cat([rows[:, :n_context], queries], dim=1)
        return Episode.split(self.x[rows], self.y[rows], n_context)
