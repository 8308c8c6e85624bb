// MiniLM on "hello world": MODEL

use ort::{inputs, session::Session, value::Tensor};

fn main() -> ort::Result<()> {
    let environment = ort::init().build()?;
    let mut session = Session::builder(&environment)?.commit_from_file(std::env::args().nth(1).unwrap())?;
    assert!(Session::builder(&environment)?.commit_from_memory(b"not a model").is_err());
    let row = |numbers: [i64; 4]| Tensor::from_array(([1usize, 4], numbers.to_vec()));
    let outputs = session.run(inputs! {
        "input_ids" => row([101, 7592, 2088, 102])?,
        "attention_mask" => row([1; 4])?,
        "token_type_ids" => row([0; 4])?,
    })?;
    println!("{:?}", outputs[0].try_extract_tensor::<f32>()?.1);
    Ok(())
}
