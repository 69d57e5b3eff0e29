from tcvn_reco.framework import InputTag, Parameters, Producer


class Copy(Producer):
    """Copies the field `value` of another product."""

    class Config(Parameters):
        tag: InputTag
        declare: bool = True

    def setup(self):
        self.produces(value="int32")
        if self.config.declare:
            self.consumes(self.config.tag, "value")

    def produce(self, chunk):
        chunk.put(value=chunk.get(self.config.tag)["value"])
