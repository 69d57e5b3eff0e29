<!-- As is usual in art, class versions start at 10. The tests hold each to its checksum. -->
<lcgdict>
  <class name="tcvn::Origin" ClassVersion="10">
    <version ClassVersion="10" checksum="2830727310"/>
  </class>
  <class name="tcvn::NamedValues" ClassVersion="10">
    <version ClassVersion="10" checksum="3490380054"/>
  </class>
  <class name="tcvn::ScoredObject" ClassVersion="10">
    <version ClassVersion="10" checksum="3924154903"/>
  </class>
  <class name="tcvn::SliceScores" ClassVersion="10">
    <version ClassVersion="10" checksum="3351648434"/>
  </class>
  <class name="tcvn::ProngScores" ClassVersion="10">
    <version ClassVersion="10" checksum="2002784376"/>
  </class>
  <class name="std::vector<tcvn::NamedValues>"/>
  <class name="std::vector<tcvn::SliceScores>"/>
  <class name="std::vector<tcvn::ProngScores>"/>
  <class name="art::Wrapper<std::vector<tcvn::SliceScores>>"/>
  <class name="art::Wrapper<std::vector<tcvn::ProngScores>>"/>
</lcgdict>
