#include "graph/weight_store.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <unordered_set>

#include "os/system.h"

namespace ferrule {
namespace {

struct Entry;
struct Lease;

// Entries are found by the digests of their weights' first bytes, and then compared in full. So a weight that is new
// to the process is read once, while it is packed, and one that is known is read once, to be recognised.
struct Table {
  // The prefix digest, and a serial number that orders the entries with that digest.
  using Place = std::pair<Digest, std::uint64_t>;

  // No Entry or Lease may be freed under it.
  std::mutex mutex;
  std::map<Place, std::weak_ptr<Entry>> entries;
  std::uint64_t last_serial = 0;
};

// It is never destroyed, since sessions may be freed while the process exits.
Table& table() {
  static auto* const only = new Table;
  return *only;
}

[[maybe_unused]] const bool is_registered =
    os::around_fork([] { table().mutex.lock(); }, [] { table().mutex.unlock(); });

struct Entry {
  Entry() = default;
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() {
    const std::lock_guard lock(table().mutex);
    table().entries.erase(place);
  }

  // False if filling it failed, or was left to a thread that a fork() did not copy.
  bool wait_until_ready() {
    if (!is_ready && generation == os::fork_generation()) {
      const std::lock_guard wait(filling);
    }
    return is_ready;
  }

  Table::Place place;
  const unsigned generation = os::fork_generation();
  std::mutex filling;  // held by the thread that fills it
  std::atomic<bool> is_ready = false;
  // These two are set before is_ready.
  Digest digest;
  std::shared_ptr<void> memory;
  // Under the table's mutex.
  std::map<const MemoryBudget*, std::weak_ptr<Lease>> leases;
};

// An entry's charge against one session's memory limit.
struct Lease {
  Lease(std::shared_ptr<Entry> leased, std::shared_ptr<MemoryBudget> payer)
      : entry(std::move(leased)), budget(std::move(payer)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    budget->refund(bytes);
    const std::lock_guard lock(table().mutex);
    const auto found = entry->leases.find(budget.get());
    if (found != entry->leases.end() && found->second.expired()) entry->leases.erase(found);
  }

  const std::shared_ptr<Entry> entry;
  const std::shared_ptr<MemoryBudget> budget;
  size_t bytes = 0;
};

// Gives what keeps the entry alive for a session with this budget, which may be null.
std::shared_ptr<const void> lease(const std::shared_ptr<Entry>& entry, const std::shared_ptr<MemoryBudget>& budget,
                                  size_t bytes) {
  if (!budget) return entry;
  const auto fresh = std::make_shared<Lease>(entry, budget);
  {
    const std::lock_guard lock(table().mutex);
    const auto known = entry->leases.find(budget.get());
    if (std::shared_ptr<Lease> held = known != entry->leases.end() ? known->second.lock() : nullptr) return held;
  }
  // Charging may free other memory, so it holds no lock. Of threads that race, the later gets its charge back.
  budget->charge(bytes);
  fresh->bytes = bytes;
  const std::lock_guard lock(table().mutex);
  std::weak_ptr<Lease>& known = entry->leases[budget.get()];
  if (std::shared_ptr<Lease> held = known.lock()) return held;
  known = fresh;
  return fresh;
}

// Gives the first live entry that has the digest of `after` and is newer. Where there is none, it enters `fresh`.
std::shared_ptr<Entry> next_or_enter(const Table::Place& after, const std::shared_ptr<Entry>& fresh) {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  for (auto next = all.entries.upper_bound(after); next != all.entries.end() && next->first.first == after.first;
       ++next) {
    if (std::shared_ptr<Entry> entry = next->second.lock()) return entry;
  }
  fresh->place = {after.first, ++all.last_serial};
  all.entries.emplace(fresh->place, fresh);
  return fresh;
}

Digest digest_of_key(const WeightKey& key, size_t bytes, Digest (Weight::*digest_of_weight)() const) {
  std::vector<Digest> parts{digest_of(std::as_bytes(std::span(key.form))), {bytes, 0}};
  for (const Weight& weight : key.weights) parts.push_back((weight.*digest_of_weight)());
  return digest_of(parts);
}

size_t bytes_to_pack(Graph& graph) {
  std::unordered_set<const Edge*> seen;
  size_t bytes = 0;
  for_each_node(graph, [&](const Node& node) {
    // An embedding table is large, and is used as it is.
    if (node.is("Gather")) return;
    for (const EdgePtr& input : node.inputs()) {
      if (input && input->is_constant() && seen.insert(input.get()).second) bytes += input->weight().packed_size();
    }
  });
  return bytes;
}

}  // namespace

WeightStore::WeightStore(Graph& graph)
    : slabs_(bytes_to_pack(graph)), budget_(current_budget()), stop_(graph.load_budget().stop) {}

WeightStore::WeightStore() : slabs_(0), budget_(current_budget()) {}

std::shared_ptr<const void> WeightStore::find_or_pack_bytes(const WeightKey& key, size_t bytes,
                                                            FunctionRef<void(void*)> fill) {
  check_load_stop(stop_);
  const auto fresh = std::make_shared<Entry>();
  // Nobody else can see it yet, so this succeeds. Waiting for others while holding it is safe for the same reason.
  const std::lock_guard filling(fresh->filling);
  std::shared_ptr<Entry> entry = next_or_enter({digest_of_key(key, bytes, &Weight::prefix_digest), 0}, fresh);
  for (; entry != fresh; entry = next_or_enter(entry->place, fresh)) {
    const Digest digest = digest_of_key(key, bytes, &Weight::digest);
    if (entry->wait_until_ready() && entry->digest == digest)
      return {lease(entry, budget_, bytes), entry->memory.get()};
  }
  std::shared_ptr<const void> keeper = lease(entry, budget_, bytes);
  entry->memory = slabs_.allocate(bytes);
  fill(entry->memory.get());
  entry->digest = digest_of_key(key, bytes, &Weight::digest);
  entry->is_ready = true;
  return {std::move(keeper), entry->memory.get()};
}

Tensor shared_tensor(const Weight& weight) {
  if (weight.byte_size() <= kLargestSmallConstant || weight.dtype() == DType::String) return weight.load();
  // Views of one weight under several shapes are one entry.
  const std::shared_ptr<const std::byte> memory = WeightStore().find_or_pack<std::byte>(
      {{weight.reshaped({weight.size()})}, "as it is"}, static_cast<int64_t>(weight.byte_size()),
      [&](std::byte* bytes) { weight.read(0, {weight.dtype(), weight.shape(), bytes}); });
  return TensorAccess::adopt(weight.dtype(), weight.shape(), std::const_pointer_cast<std::byte>(memory));
}

}  // namespace ferrule
