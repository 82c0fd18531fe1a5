// See ../../test_clients.py for the arguments and the output.
use ort::{inputs, session::Session, value::Tensor};

fn print_line(numbers: &[f32]) {
    println!("{}", numbers.iter().map(f32::to_string).collect::<Vec<_>>().join(" "));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let env = ort::init().build()?;

    let mut silero = Session::builder(&env)?.commit_from_file(&args[0])?;
    let audio: Vec<f32> = args[1].split(',').map(str::parse).collect::<Result<_, _>>()?;
    let mut state = vec![0f32; 256];
    let mut probabilities = Vec::new();
    for window in audio.windows(576).step_by(512) {
        let results = silero.run(inputs![
            "input" => Tensor::from_array(([1, 576], window.to_vec()))?,
            "state" => Tensor::from_array(([2, 1, 128], state))?,
            "sr" => Tensor::from_array(([1], vec![16000i64]))?,
        ])?;
        probabilities.push(results["output"].try_extract_tensor::<f32>()?.1[0]);
        state = results["stateN"].try_extract_tensor::<f32>()?.1.to_vec();
    }
    print_line(&probabilities);

    let mut minilm = Session::builder(&env)?.commit_from_file(&args[2])?;
    let ids: Vec<i64> = args[3].split(',').map(str::parse).collect::<Result<_, _>>()?;
    let count = ids.len();
    let results = minilm.run(inputs![
        "input_ids" => Tensor::from_array(([1, count], ids))?,
        "attention_mask" => Tensor::from_array(([1, count], vec![1i64; count]))?,
        "token_type_ids" => Tensor::from_array(([1, count], vec![0i64; count]))?,
    ])?;
    print_line(results["last_hidden_state"].try_extract_tensor::<f32>()?.1);
    Ok(())
}
