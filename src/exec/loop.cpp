#include "exec/loop.h"

#include "exec/step_errors.h"

namespace ferrule {
namespace {

// Collects one scan output. It doubles its room, since the number of turns may not be known.
class Stack {
 public:
  void push(const TensorView& element) {
    if (count_ == 0) first_ = {element.dtype, element.shape, nullptr};
    require(element.dtype == first_.dtype && element.shape == first_.shape,
            "a scan output must be the same in each turn: expected {}, found {}", first_, element);
    const int64_t used = count_ * element.size();
    if (count_ == 0 || used + element.size() > static_cast<int64_t>(room_.size())) {
      Tensor larger = allocate_tensor(element.dtype, {std::max(2 * used, element.size())});
      copy_elements(element.dtype, room_.raw_data(), larger.raw_data(), used);
      room_ = larger;
    }
    std::byte* end =
        static_cast<std::byte*>(room_.raw_data()) + static_cast<size_t>(used) * element_size(element.dtype);
    copy_elements(element.dtype, element.memory, end, element.size());
    ++count_;
  }

  bool is_empty() const { return count_ == 0; }

  Tensor result() const {
    Ints sizes = first_.shape.to_vector();
    sizes.insert(sizes.begin(), count_);
    return TensorAccess::adopt(first_.dtype, sizes, TensorAccess::memory(room_));
  }

 private:
  TensorView first_;
  Tensor room_;
  int64_t count_ = 0;
};

Tensor empty_result(const EmptyScan& scan, const Call& call) {
  require(scan.dtype != DType::Undefined, "the loop made no turn, and the type of a scan output is not known");
  Ints sizes;
  for (const auto& [number, input, axis] : scan.sizes) sizes.push_back(input ? call.input(*input).shape[axis] : number);
  return {scan.dtype, sizes};
}

int64_t trip_count(const Call& call) {
  if (!call.has_input(0)) return INT64_MAX;
  const TensorView& count = call.input(0);
  require(count.dtype == DType::Int64 && count.size() == 1, "the trip count must be one int64, found {}", count);
  return *count.data<int64_t>();
}

}  // namespace

void run_loop(const LoopBody& body, Frame& frame, const Call& call, const RunMonitor& monitor) {
  const int64_t trips = trip_count(call);
  bool goes_on = !call.has_input(1) || read_condition(call.input(1));
  std::vector<Value> carried;
  for (size_t i = 0; i < body.carried_count; ++i) carried.push_back(call.value(2 + i));
  std::vector<Stack> scans(body.empty_scans.size());

  for (int64_t turn = 0; turn < trips && goes_on; ++turn) {
    const Frame::FinishOnExit finish{frame};
    int64_t turn_number = turn;
    std::uint8_t condition = 1;
    frame.borrow_input(0, {DType::Int64, body.control_shapes[0], &turn_number});
    frame.borrow_input(1, {DType::Bool, body.control_shapes[1], &condition});
    for (size_t i = 0; i < carried.size(); ++i) frame.set_input(2 + i, carried[i]);
    for (size_t i = 2 + carried.size(); i < call.input_count(); ++i) {
      if (call.input(i).dtype != DType::Undefined) {
        frame.borrow_input(i, call.input(i));
      } else {
        frame.set_input(i, call.value(i));
      }
    }
    frame.run(monitor);
    // Without a condition input, the specification has the body's condition ignored.
    if (call.has_input(1)) goes_on = read_condition(frame.shared_output(0).tensor());
    for (size_t i = 0; i < carried.size(); ++i) carried[i] = frame.shared_output(1 + i);
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push(frame.shared_output(1 + carried.size() + i).tensor());
  }

  for (size_t i = 0; i < carried.size(); ++i) call.set_output(i, carried[i]);
  for (size_t i = 0; i < scans.size(); ++i) {
    call.set_output(carried.size() + i,
                    scans[i].is_empty() ? empty_result(body.empty_scans[i], call) : scans[i].result());
  }
}

}  // namespace ferrule
