"""The base classes of modules. Each kind has one required method, and optional hooks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pydantic
from numpy.typing import ArrayLike

from tcvn_reco.framework.chunk import Chunk
from tcvn_reco.framework.errors import LogicError
from tcvn_reco.framework.histograms import Histogram
from tcvn_reco.framework.inputs import Counts, Input, Mask
from tcvn_reco.framework.products import Field, Product, Tag
from tcvn_reco.parameters import Parameters
from tcvn_reco.storage.written import Written


@dataclass(frozen=True)
class Context:
    """What a module may know of its job."""

    process_name: str
    threads: int
    directory: Path
    """Where the job was started. Relative names start here, on a production's workers too."""
    item: str = ""
    """What the source calls the items of a record."""


class Module:
    """A subclass declares its parameters in a nested `Config`, and its data in `setup`."""

    class Config(Parameters):
        pass

    class Common(Parameters):
        """The parameters that every module of a kind has."""

    kind: ClassVar[str]
    config: Any

    def __init__(self, label: str, config: Any, context: Context) -> None:
        self.label, self.config, self.context = label, config, context
        self.products: dict[str, Product] = {}
        self.consumed: dict[Tag, list[str]] = {}
        self.columns_read: list[str] = []
        self.files_read: list[Path] = []
        """Files that the module depends on, which no output may replace."""
        self.histograms: dict[str, Histogram] = {}
        self.provenance: dict[str, Any] = {}
        """What else decides the results, such as a file's hash. Stored in outputs, as JSON."""
        self.notes: list[str] = []
        """Lines for the job's summary."""
        self.setup()

    def __str__(self) -> str:
        return f'{self.kind} "{self.label}" ({type(self).__name__})'

    def consumes(self, tag: str, *fields: str) -> None:
        """Declare a product that this module gets, and any fields that it must have."""
        self.consumed.setdefault(Tag.parse(tag), []).extend(fields)

    def reads(self, *columns: str) -> None:
        """Declare columns that every input must have."""
        self.columns_read.extend(columns)

    def book(self, name: str, edges: ArrayLike, title: str = "") -> None:
        """Declare a histogram for `Chunk.fill`. It is written to the job's histogram file."""
        if name in self.histograms:
            raise LogicError(f'it books the histogram "{name}" twice')
        self.histograms[name] = Histogram.empty(title or name, edges)

    # The hooks, in the order in which they are called.

    def setup(self) -> None:
        """Load what the module needs, and declare what it reads and produces."""

    def meet(self, modules: Mapping[str, Module]) -> None:
        """Look at the job's other modules, by label, once all are set up."""

    def check_input(self, input_: Any) -> None:
        """Refuse an input that will not do. Called for each one before the job begins."""

    def begin_job(self) -> None: ...

    def begin_run(self, run: int) -> None: ...

    def begin_subrun(self, run: int, subrun: int) -> None: ...

    def end_subrun(self, run: int, subrun: int) -> None: ...

    def end_run(self, run: int) -> None: ...

    def end_job(self) -> None: ...


class Modifier(Module, ABC):
    """A module on a trigger path."""

    class Common(Parameters):
        errorOnFailureToPut: bool = pydantic.Field(
            True, description="Whether a declared product that is not put is an error"
        )

    def produces(self, instance: str = "", /, **fields: Any) -> None:
        """Declare a product: each field's numpy type, or a `Field`.

        The instance named `context.item` has a row for each item; any other, for each record.
        """
        if instance and not (instance.isascii() and instance.isalnum()):
            raise LogicError(f'an instance name has only letters and digits, unlike "{instance}"')
        if instance in self.products:
            raise LogicError(f'it declares "{self.products[instance].tag}" twice')
        typed = {name: f if isinstance(f, Field) else Field(f) for name, f in fields.items()}
        product = Product(self.label, instance, typed, per_item=instance == self.context.item)
        taken = {other.column(name) for other in self.products.values() for name in other.fields}
        for name in fields:
            if product.column(name) in taken or not (name.isascii() and name.isidentifier()):
                raise LogicError(f'"{product.column(name)}" is declared twice, or is no plain name')
        self.products[instance] = product


class Producer(Modifier):
    """A module that adds products to records."""

    kind = "producer"

    @abstractmethod
    def produce(self, chunk: Chunk) -> None:
        """Put the declared products."""


class Filter(Modifier):
    """A module that ends its path for the records that fail it."""

    kind = "filter"

    @abstractmethod
    def filter(self, chunk: Chunk) -> ArrayLike:
        """Whether each record passes."""


class Observer(Module, ABC):
    """A module on an end path."""

    class Common(Parameters):
        SelectEvents: list[str] = pydantic.Field(
            [], description='Take records that match any of these, as "path" or "!path"; [] is all'
        )
        RejectEvents: list[str] = pydantic.Field(
            [], description="Leave out records that match any of these"
        )


class Analyzer(Observer):
    """A module that reads records and their products, and adds nothing."""

    kind = "analyzer"

    @abstractmethod
    def analyze(self, chunk: Chunk) -> None:
        """Look at the selected records."""


class Output(Observer):
    """Writes one file at a time, which must not bear its name until `close`."""

    class Common(Observer.Common):
        fileName: str = pydantic.Field(
            min_length=1,
            description="With %ifb, %ifn, %ife, %ifd or %ifp, one output for each input",
        )

    kind = "output"

    @abstractmethod
    def open(
        self, path: Path, inputs: Sequence[Any], products: Sequence[Product], gaps: bool
    ) -> None:
        """Start a file. With `gaps`, some of the inputs' records may be unread or unselected."""

    @abstractmethod
    def write(self, chunk: Chunk, selected: Mask) -> None:
        """Take every record that was read, and whether it is selected."""

    @abstractmethod
    def close(self, provenance: Mapping[str, Any], complete: bool) -> Written:
        """Give the file its name, with `.partial` appended unless it is `complete`."""

    @abstractmethod
    def discard(self) -> None:
        """Remove the open file."""


class Source(Module, ABC):
    """Opens inputs. A record may hold a list of items, which products can follow row by row."""

    class Common(Parameters):
        fileNames: list[str] = pydantic.Field([], description="The inputs, in order")
        maxEvents: int = pydantic.Field(-1, ge=-1, description="Records to read; -1 is all")
        skipEvents: int = pydantic.Field(0, ge=0, description="Records to skip first")
        chunkSize: int = pydantic.Field(
            1000, ge=1, description="Records that a module is given at once"
        )

    kind = "source"
    item: ClassVar[str]

    @abstractmethod
    def open(self, path: Any) -> Input:
        """Open a `Path`, or a `tcvn_reco.storage.urls.Url`."""

    @abstractmethod
    def wrap(self, arrays: Any) -> Input:
        """An input made of columns in memory."""

    @abstractmethod
    def count_items(self, records: Any) -> Counts:
        """How many items each of the records has."""

    def boundary(self, input_: Any, position: int) -> int:
        """The first record, from this one on, at which a job may start or stop reading."""
        return position

    def arrange(self, records: Any, products: Any, per_item: Collection[str]) -> Any:
        """Give the result of `Job.process` the shape of the arrays that were wrapped.

        Args:
            records: Those that were processed.
            products: An awkward array with a row for each of them.
            per_item: The fields that hold a list of items.
        """
        return products
