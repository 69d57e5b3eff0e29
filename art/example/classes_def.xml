<lcgdict>
  <class name="example::Hit" ClassVersion="10"/>
  <class name="example::Cluster" ClassVersion="10"/>
  <class name="example::Track" ClassVersion="10"/>
  <class name="std::vector<example::Hit>"/>
  <class name="std::vector<example::Cluster>"/>
  <class name="std::vector<example::Track>"/>
  <class name="art::Wrapper<std::vector<example::Cluster>>"/>
  <class name="art::Wrapper<std::vector<example::Track>>"/>
</lcgdict>
