#include "shortcut.h"
#include "transfers.h"

namespace feedline::python {
namespace {

/// All the bytes of the batch that `owner` keeps alive.
Ref batch_bytes(const Ref& owner) {
  const auto* buffer = static_cast<memory::Buffer*>(memory_of(owner).get());
  return array(buffer->data(), std::array{static_cast<int64_t>(buffer->size())}, DType::kU8, owner);
}

/// Waits in `kRead` without the GIL, and gives (ticket, arrays, stage, pass, step, warning). At the end of the pass,
/// the arrays and the stage are None.
template <Fetched (Loader::*kRead)(const Poll&)>
Ref fetched(Loader& loader, const Ref& ragged) {
  const Fetched result = waiting([&](const Poll& poll) { return (loader.*kRead)(poll); });
  if (!result.batch) return to_python(std::tuple(result.ticket, Ref::none(), Ref::none(), result.pass, 0, ""));
  const Batch& batch = *result.batch;
  return to_python(std::tuple(result.ticket, DictMaker(ragged, Ref::none()).make(batch), batch.stage, result.pass,
                              batch.step, result.warning));
}

/// `text` is a feedline._config.ConfigText.
std::unique_ptr<BoundLoader> open_loader(const Ref& text, const std::string& state) {
  ConfigText config{from_python<Bytes>(text.attribute("json")).data, from_python<Bytes>(text.attribute("folder")).data};
  const auto take = [&]<typename T>(const char* name, T& member) { member = from_python<T>(text.attribute(name)); };
  take("name", config.name);
  take("rank", config.rank);
  take("world_size", config.world_size);
  take("rank_source", config.rank_source);
  take("ranks_on_node", config.ranks_on_node);
  take("rank_may_follow", config.rank_may_follow);
  take("extra_batches", config.extra_batches);
  take("evaluating", config.evaluating);
  return std::make_unique<BoundLoader>(waiting([&](const Poll& poll) { return Loader(config, state, poll); }));
}

std::tuple<Bytes, Bytes, std::string> read_config(const Bytes& path) {
  const ConfigText text = ConfigText::from_file(path.data);
  return {{text.json}, {text.folder}, text.name};
}

/// Whether or not the delivery has happened, and in one call, which a second signal can't split.
void cancel_delivery(Loader& loader, uint64_t ticket) {
  loader.deliver(ticket);
  loader.take_back();
}

std::tuple<uint64_t, uint64_t, std::string> rank_of(const Loader& loader) {
  const Rank rank = loader.rank();
  return {rank.rank, rank.world_size, rank.source};
}

void add_classes(const Ref& module) {
  if (PyArray_ImportNumPyAPI() != 0) throw PythonError();
  Class<Batches, Batches::make>()
      .slot(Py_tp_iter, PyObject_SelfIter)
      .slot(Py_tp_iternext, Batches::next)
      .method<&Batches::leave_shortcut, Gil::kHeld>("leave_shortcut")
      .add_to(module, "feedline._core.Batches");
  Class<BoundLoader, open_loader>()
      .method<&BoundLoader::open_shortcut, Gil::kHeld>("open_shortcut")
      .method<&BoundLoader::close_shortcut, Gil::kHeld>("close_shortcut")
      .method<fetched<&Loader::fetch>, Gil::kHeld>("fetch")
      .method<fetched<&Loader::peek>, Gil::kHeld>("peek")
      .method<&Loader::deliver, Gil::kHeld>("deliver")  // so that no signal handler runs in the middle
      .method<cancel_delivery>("cancel_delivery")
      .method<&Loader::skip_fetched>("skip_fetched")
      .method<&Loader::drop_fetched>("drop_fetched")
      .method<&Loader::take_back>("take_back")
      .method<&Loader::state_before_last_batch>("state_before_last_batch")
      .method<&Loader::next_pass>("next_pass")
      .method<&Loader::pass_is_over>("pass_is_over")
      .method<&Loader::at_pass_end>("at_pass_end")
      .method<&Loader::restart_pass>("restart_pass")
      .method<&Loader::end_pass>("end_pass")
      .method<&Loader::set_pass>("set_pass")
      .method<&Loader::skip>("skip")
      .method<&Loader::take_turns>("take_turns")
      .method<&Loader::steps_before_turn>("steps_before_turn")
      .method<&Loader::stage>("stage")
      .method<&Loader::advance>("advance")
      .method<&Loader::state>("state")
      .method<&Loader::load_state>("load_state")
      .method<&Loader::memory_bound>("memory_bound")
      .method<&Loader::steps>("steps")
      .method<&Loader::warnings>("warnings")
      .method<&Loader::plan>("plan")
      .method<&Loader::stats>("stats")
      .method<&Loader::explain>("explain")
      .method<&Loader::close>("close")
      .method<rank_of>("rank")
      .add_to(module, "feedline._core.Loader");
  Class<Transfers, Transfers::make>()
      .method<&Transfers::lock_pages, Gil::kHeld>("lock_pages")
      .method<&Transfers::hold, Gil::kHeld>("hold")
      .method<&Transfers::drain, Gil::kHeld>("drain")
      .add_to(module, "feedline._core.Transfers");
}

}  // namespace
}  // namespace feedline::python

PyMODINIT_FUNC PyInit__core() {  // NOLINT(bugprone-reserved-identifier): Python looks for this name
  using namespace feedline::python;
  return make_module("feedline._core",
                     {function<read_config, Gil::kReleased>("read_config"), function<batch_bytes>("batch_bytes")},
                     add_classes);
}
