// See ../test_clients.py for the arguments and the output.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	ort "github.com/yalue/onnxruntime_go"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func parse[T any](text string) (numbers []T) {
	check(json.Unmarshal([]byte("["+text+"]"), &numbers))
	return numbers
}

func printLine(numbers []float32) {
	fmt.Println(strings.Trim(fmt.Sprint(numbers), "[]"))
}

// Its outputs are preallocated.
func silero(path string, audio []float32) {
	input := must(ort.NewEmptyTensor[float32](ort.NewShape(1, 576)))
	state := must(ort.NewEmptyTensor[float32](ort.NewShape(2, 1, 128)))
	output := must(ort.NewEmptyTensor[float32](ort.NewShape(1, 1)))
	rate := must(ort.NewScalar[int64](16000))
	session := must(ort.NewAdvancedSession(path, []string{"input", "state", "sr"}, []string{"output", "stateN"},
		[]ort.Value{input, state, rate}, []ort.Value{output, state}, nil))
	defer session.Destroy()
	var probabilities []float32
	for start := 0; start+576 <= len(audio); start += 512 {
		copy(input.GetData(), audio[start:])
		check(session.Run())
		probabilities = append(probabilities, output.GetData()[0])
	}
	printLine(probabilities)
}

func minilm(path string, ids []int64) {
	session := must(ort.NewDynamicAdvancedSession(path, []string{"input_ids", "attention_mask", "token_type_ids"},
		[]string{"last_hidden_state"}, nil))
	defer session.Destroy()
	ones := make([]int64, len(ids))
	for i := range ones {
		ones[i] = 1
	}
	row := func(values []int64) ort.Value { return must(ort.NewTensor(ort.NewShape(1, int64(len(ids))), values)) }
	outputs := []ort.Value{nil}
	check(session.Run([]ort.Value{row(ids), row(ones), row(make([]int64, len(ids)))}, outputs))
	printLine(outputs[0].(*ort.Tensor[float32]).GetData())
}

func main() {
	ort.SetSharedLibraryPath(os.Getenv("ORT_LIBRARY"))
	check(ort.InitializeEnvironment())
	silero(os.Args[1], parse[float32](os.Args[2]))
	minilm(os.Args[3], parse[int64](os.Args[4]))
	check(ort.DestroyEnvironment())
}
